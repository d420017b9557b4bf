import { useState } from "react";
import type { Plan, Project, Run } from "../api/types";
import { useDrafts } from "../state/drafts";
import { headline, idleness, permitsOnOffer, titleOf } from "../state/report";
import { makePlan, stopRun } from "../state/runs";
import { useServer } from "../state/server";
import { counted, isBusy, tally } from "../state/summary";
import { isSuperseded, survey } from "../state/survey";
import { goTo } from "../state/view";
import { Notice } from "../ui/Notice";
import { Panel } from "../ui/Panel";
import { Tally } from "../ui/Tally";
import { Changes } from "./Changes";
import { Confirmation, verbOf } from "./Confirmation";
import { RunProgress } from "./RunProgress";

/** The plan that waits, or else the run that is under way or was last. */
export function RunPanel({ project }: { project: Project }) {
  const { run, plan: latest, status, link } = useServer();
  const isCurrent = useServer((server) => survey(server).plan !== null);
  if (!run || run.phase === "idle") return null;
  const plan = run.phase === "planned" ? latest : null;
  const isBlind = link !== "open" && isBusy(run);
  const verdict = isBlind
    ? ({ tone: "change", text: "The page has lost sight of this run. It may still be going on." } as const)
    : plan
      ? isCurrent && idleness(plan)
      : headline(run);
  const { operation } = run;
  return (
    <Panel label={titleOf(run)}>
      <div className="scroll">
        {verdict && <Notice {...verdict} />}
        {run.phase === "applying" && run.notice && <Notice tone="quiet" text={run.notice} />}
        {run.error && !run.isInterrupted && <Notice tone="bad" text={run.error} />}
        {run.changes && isSuperseded(run, status) && (
          <Notice tone="quiet" text="Another run has changed the project since." />
        )}
        {plan && <Remarks plan={plan} />}
        {run.phase !== "applying" && !run.changes && !operation && <Permits run={run} plan={plan} />}
        {plan ? <Changes changes={plan.changes} follow /> : !isBlind && <RunProgress run={run} />}
      </div>
      <footer>
        {isBusy(run) ? (
          <button key="stop" type="button" className="button" onClick={stopRun}>
            Stop
          </button>
        ) : operation ? (
          <button type="button" className="button" onClick={() => goTo(operation.instance, "Live")}>
            Back to {operation.instance}
          </button>
        ) : (
          <>
            {plan && !isCurrent && <Notice tone="change" text="The project has changed since this plan." />}
            {/* What was permitted for one plan is not for the one after it has been carried out. */}
            <button
              type="button"
              className="button"
              onClick={() => makePlan({ ...run, permits: run.changes ? undefined : run.permits })}
            >
              Plan again
            </button>
            {plan && isCurrent && <Decision key={plan.id} plan={plan} sandbox={project.sandbox} />}
          </>
        )}
      </footer>
    </Panel>
  );
}

function Remarks({ plan }: { plan: Plan }) {
  const drafts = useDrafts(({ drafts }) => Object.keys(drafts).length);
  return (
    <>
      <div className="summary">
        <Tally counts={tally(plan.changes)} />
        <span>
          {plan.unchanged > 0 && `${plan.unchanged} unchanged `}on <b>{plan.clusters.join(", ")}</b>
          {plan.rollsBackTo && `, back to revision ${plan.rollsBackTo}`}
        </span>
      </div>
      {drafts > 0 && (
        <Notice tone="change" text={`This plan leaves out ${counted(drafts, "unsaved edit")}.`} />
      )}
      {plan.refusals.map((text) => (
        <Notice key={text} tone="bad" text={text} />
      ))}
      {plan.warnings.map((text) => (
        <Notice key={text} tone="change" text={text} />
      ))}
    </>
  );
}

function Permits({ run, plan }: { run: Run; plan: Plan | null }) {
  return permitsOnOffer(run, plan).map(([permit, label]) => (
    <label key={permit} className="permit">
      <input
        type="checkbox"
        checked={run.permits[permit]}
        aria-disabled={isBusy(run)}
        onChange={({ target }) =>
          isBusy(run) || makePlan({ ...run, permits: { ...run.permits, [permit]: target.checked } })
        }
      />
      {label}
    </label>
  ));
}

function Decision({ plan, sandbox }: { plan: Plan; sandbox: boolean }) {
  const [confirming, setConfirming] = useState(false);
  if (plan.destroy && !plan.hasChanges) return null;
  return (
    <>
      <button
        type="button"
        className={plan.destroy ? "button danger" : "button primary"}
        disabled={plan.refusals.length > 0}
        onClick={() => setConfirming(true)}
      >
        {verbOf(plan)}…
      </button>
      {confirming && <Confirmation plan={plan} sandbox={sandbox} onClose={() => setConfirming(false)} />}
    </>
  );
}
