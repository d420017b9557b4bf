import { ArrowLeft } from "lucide-react";
import { useState } from "react";
import type { Action, Revision, RevisionDetails, RunOutcome } from "../api/types";
import { useReply } from "../api/useReply";
import { ChangeSection } from "../run/RunProgress";
import { makePlan } from "../state/runs";
import { useServer, useStateVersion } from "../state/server";
import { isBusy, type Tone, when } from "../state/summary";
import { IconButton } from "../ui/IconButton";
import { Notice, ToneIcon } from "../ui/Notice";
import { focusPanel, Panel } from "../ui/Panel";
import { Tally } from "../ui/Tally";

const OUTCOMES: Record<RunOutcome, Tone> = {
  succeeded: "good",
  recovered: "good",
  failed: "bad",
  interrupted: "change",
  unfinished: "change",
};

export function HistoryPanel() {
  const [number, setNumber] = useState<number>();
  const show = (wanted?: number) => {
    setNumber(wanted);
    focusPanel();
  };
  return number === undefined ? (
    <Revisions onChoose={show} />
  ) : (
    <Details number={number} onBack={() => show()} />
  );
}

function Revisions({ onChoose }: { onChoose: (number: number) => void }) {
  const { reply, error } = useReply<Revision[]>("history", null, useStateVersion());
  return (
    <Panel label="History">
      <div className="scroll">
        {error ? (
          <Notice tone="change" text={error} />
        ) : (
          !reply && <Notice tone="busy" text="Reading the history…" />
        )}
        {reply?.length === 0 && (
          <Notice tone="quiet" text="No revision is kept. Each apply that changes something makes one." />
        )}
        <ul className="revisions">
          {reply?.toReversed().map((revision) => (
            <li key={revision.revision}>
              <button type="button" onClick={() => onChoose(revision.revision)}>
                <b>Revision {revision.revision}</b>
                <Summary revision={revision} />
              </button>
            </li>
          ))}
        </ul>
      </div>
    </Panel>
  );
}

function Summary({ revision }: { revision: Revision }) {
  const { command, rolledBackTo, outcome, time, actor, commit, isDirty, message, counts, targets, vars } =
    revision;
  const origin = [when(time), actor, commit && `${commit.slice(0, 8)}${isDirty ? " with changes" : ""}`];
  const given = [
    ...targets.map((target) => `only ${target}`),
    ...Object.entries(vars).map((pair) => pair.join("=")),
  ];
  return (
    <>
      <span className="summary">
        <ToneIcon tone={OUTCOMES[outcome]} /> {command}
        {rolledBackTo && ` to ${rolledBackTo}`} {outcome}
        <Tally counts={Object.entries(counts) as [Action, number][]} done={outcome !== "unfinished"} />
      </span>
      {message && <span>{message}</span>}
      {given.length > 0 && <code>{given.join(", ")}</code>}
      <span className="hint">{origin.filter(Boolean).join(" · ")}</span>
    </>
  );
}

function Details({ number, onBack }: { number: number; onBack: () => void }) {
  const { reply, error } = useReply<RevisionDetails>("revision", number, useStateVersion());
  const busy = useServer(({ run }) => isBusy(run));
  const heading = (
    <>
      <IconButton icon={ArrowLeft} label="All revisions" onClick={onBack} />
      <h2>Revision {number}</h2>
    </>
  );
  return (
    <Panel label="History" heading={heading}>
      <div className="scroll">
        {error ? (
          <Notice tone="change" text={error} />
        ) : (
          !reply && <Notice tone="busy" text="Reading the revision…" />
        )}
        {reply && (
          <>
            <section>
              <Summary revision={reply} />
            </section>
            {reply.failures.map((text) => (
              <Notice key={text} tone="bad" text={text} />
            ))}
            <ChangeSection
              title={reply.outcome === "unfinished" ? "Planned" : "Done"}
              changes={reply.changes}
            />
            <ChangeSection title="Not reached" changes={reply.notReached} />
          </>
        )}
      </div>
      {reply && reply.command !== "destroy" && (
        <footer>
          <button
            type="button"
            className="button"
            disabled={busy}
            onClick={() => makePlan({ destroy: false, rollback: number }).then(focusPanel)}
          >
            Plan a rollback to this
          </button>
        </footer>
      )}
    </Panel>
  );
}
