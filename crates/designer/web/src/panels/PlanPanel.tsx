import { useState } from "react";
import type { Permits, Plan, Project } from "../api/types";
import { isBusy, makePlan, stopRun, useServer } from "../state/server";
import { Notice } from "../ui/Notice";
import { Panel } from "../ui/Panel";
import { Tally } from "../ui/Tally";
import { Changes } from "./Changes";
import { Confirmation } from "./Confirmation";
import { RunProgress } from "./RunProgress";

const PERMITS: [keyof Permits, string][] = [
  ["adopt", "Take over objects that are someone else's"],
  ["replace", "Replace objects whose immutable fields change"],
  ["deleteData", "Delete objects that hold data"],
];

export function PlanPanel({ project }: { project: Project }) {
  const plan = useServer((server) => server.plan);
  const run = useServer((server) => server.run);
  const planned = run.phase === "planned" && plan;
  return (
    <Panel label={run.destroy ? "Destroy" : "Plan"}>
      <div className="scroll">
        {run.phase === "planning" && (
          <Notice tone="busy" text={run.notice ?? "Comparing the project with the cluster…"} />
        )}
        {run.phase !== "planning" && run.notice && <Notice tone="quiet" text={run.notice} />}
        {run.error && <Notice tone="bad" text={run.error} />}
        {planned ? <Review plan={plan} /> : <RunProgress run={run} />}
      </div>
      <footer>
        {planned ? (
          <Decision
            key={plan.id}
            plan={plan}
            stale={plan.revision !== project.revision}
            sandbox={project.sandbox}
          />
        ) : isBusy(run) ? (
          <button type="button" className="button" onClick={stopRun}>
            Stop
          </button>
        ) : (
          <button type="button" className="button" onClick={() => makePlan(false)}>
            Plan again
          </button>
        )}
      </footer>
    </Panel>
  );
}

function Review({ plan }: { plan: Plan }) {
  return (
    <>
      <div className="summary">
        <Tally changes={plan.changes} />
        <span>
          {plan.unchanged > 0 && `${plan.unchanged} unchanged `}on <b>{plan.clusters.join(", ")}</b>
        </span>
      </div>
      {plan.refusals.map((text) => (
        <Notice key={text} tone="bad" text={text} />
      ))}
      {(plan.refusals.length > 0 || Object.values(plan.permits).includes(true)) &&
        PERMITS.map(([permit, label]) => (
          <label key={permit} className="permit">
            <input
              type="checkbox"
              checked={plan.permits[permit]}
              onChange={(event) =>
                makePlan(plan.destroy, { ...plan.permits, [permit]: event.target.checked })
              }
            />
            {label}
          </label>
        ))}
      {plan.warnings.map((text) => (
        <Notice key={text} tone="change" text={text} />
      ))}
      {!plan.hasChanges && plan.refusals.length === 0 && (
        <Notice
          tone="good"
          text={plan.destroy ? "Nothing is deployed." : "No changes. The cluster matches the project."}
        />
      )}
      <Changes changes={plan.changes} />
    </>
  );
}

function Decision({ plan, stale, sandbox }: { plan: Plan; stale: boolean; sandbox: boolean }) {
  const [confirming, setConfirming] = useState(false);
  return (
    <>
      {stale && <Notice tone="change" text="The project has changed since this plan." />}
      <button type="button" className="button" onClick={() => makePlan(plan.destroy, plan.permits)}>
        Plan again
      </button>
      {!stale && (
        <button
          type="button"
          className={plan.destroy ? "button danger" : "button primary"}
          disabled={plan.refusals.length > 0}
          onClick={() => setConfirming(true)}
        >
          {plan.destroy ? "Destroy…" : "Apply…"}
        </button>
      )}
      {confirming && !stale && (
        <Confirmation plan={plan} sandbox={sandbox} onClose={() => setConfirming(false)} />
      )}
    </>
  );
}
