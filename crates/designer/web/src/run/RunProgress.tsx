import type { Change, Run } from "../api/types";
import { isInstance } from "../state/names";
import { counted, PROGRESS, tally } from "../state/summary";
import { goTo } from "../state/view";
import { Links } from "../ui/Links";
import { Notice, ToneIcon } from "../ui/Notice";
import { Tally } from "../ui/Tally";
import { Changes } from "./Changes";

const stays = ({ action }: Change): boolean => action === "keep" || action === "retire";

/** How far a run has come, and in the end the engine's report of it. */
export function RunProgress({ run }: { run: Run }) {
  const active = Object.entries(run.instances).filter(
    ([, { state, urls }]) => state !== "unchanged" || urls.length > 0,
  );
  const changes = run.changes ?? [];
  return (
    <>
      {changes.length > 0 && (
        <div className="summary">
          <Tally counts={tally(changes)} done />
        </div>
      )}
      {run.warnings.map((text) => (
        <Notice key={text} tone="change" text={text} />
      ))}
      <ul className="rows">
        {active.map(([name, { state, detail, written, urls }]) => (
          <li key={name}>
            <ToneIcon tone={PROGRESS[state]} />
            <button
              type="button"
              disabled={!isInstance(name) || state === "removed"}
              onClick={() => goTo(name, "Live")}
            >
              {name}
            </button>
            <span>
              {state === "stopped" ? "not finished" : state}
              {written > 0 && ` after ${counted(written, "change")}`}
            </span>
            {detail && <pre>{detail}</pre>}
            <Links urls={urls} />
          </li>
        ))}
      </ul>
      <ChangeSection title="Kept" changes={changes.filter(stays)} />
      <ChangeSection title="Not reached" changes={run.notReached} />
      {run.phase === "failed" && (
        <ChangeSection title="Done" changes={changes.filter((change) => !stays(change))} />
      )}
    </>
  );
}

export function ChangeSection({ title, changes }: { title: string; changes: Change[] }) {
  if (changes.length === 0) return null;
  return (
    <section aria-label={title}>
      <h3>{title}</h3>
      <Changes changes={changes} />
    </section>
  );
}
