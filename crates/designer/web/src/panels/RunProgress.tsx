import type { Run } from "../api/types";
import { counted, PROGRESS } from "../state/summary";
import { inspect } from "../state/view";
import { Links } from "../ui/Links";
import { Notice, ToneIcon } from "../ui/Notice";

export function RunProgress({ run }: { run: Run }) {
  const all = Object.entries(run.instances);
  const active = all.filter(([, { state, urls }]) => state !== "unchanged" || urls.length > 0);
  const failed = all.filter(([, { state }]) => state === "failed").length;
  return (
    <>
      {run.phase === "applying" && <Notice tone="busy" text={run.destroy ? "Destroying…" : "Applying…"} />}
      {run.phase === "succeeded" && <Notice tone="good" text={run.destroy ? "Destroyed." : "Applied."} />}
      {failed > 0 && <Notice tone="bad" text={`${counted(failed, "instance")} failed.`} />}
      {run.warnings.map((text) => (
        <Notice key={text} tone="change" text={text} />
      ))}
      <ul className="rows">
        {active.map(([name, { state, detail, written, urls }]) => (
          <li key={name}>
            <ToneIcon tone={PROGRESS[state]} />
            <button type="button" disabled={run.destroy} onClick={() => inspect(name)}>
              {name}
            </button>
            <span>
              {state}
              {written > 0 && `, ${counted(written, "object")}`}
            </span>
            {detail && <pre>{detail}</pre>}
            <Links urls={urls} />
          </li>
        ))}
      </ul>
    </>
  );
}
