// What the page says of a plan and of a run.

import type { Permits, Plan, Run } from "../api/types";
import { counted, type Tone } from "./summary";

interface Verdict {
  tone: Tone;
  text: string;
}

const PERMITS: Record<keyof Permits, string> = {
  adopt: "Take over objects that are someone else's",
  replace: "Replace objects whose immutable fields change",
  deleteData: "Delete objects that hold data",
  reset: "Remove fields that were added by hand",
  force: "Take back Jobs, credentials and versions too",
  resetVars: "Forget the vars of earlier applies",
  repin: "Accept what differs from the lock file",
};

/** The permits that are given, and those that the run or its plan names as a way on. */
export function permitsOnOffer(run: Run, plan: Plan | null): [keyof Permits, string][] {
  const said = plan
    ? [...plan.refusals, ...plan.warnings, ...plan.changes.flatMap(({ notes }) => notes)]
    : [run.error];
  return (Object.entries(PERMITS) as [keyof Permits, string][]).filter(
    ([permit, label]) => run.permits[permit] || said.some((text) => text?.includes(label)),
  );
}

export function titleOf({ operation, destroy, rollback }: Run): string {
  if (operation) return { restart: "Restart", backup: "Backup", restore: "Restore" }[operation.kind];
  return destroy ? "Destroy" : rollback ? "Rollback" : "Plan";
}

/** For a plan that would do nothing. */
export function idleness(plan: Plan): Verdict | undefined {
  if (plan.hasChanges || plan.refusals.length > 0) return undefined;
  const kept = plan.changes.filter(({ action }) => action === "keep").length;
  if (kept > 0) return { tone: "quiet", text: `Nothing to do. ${keeps(kept)}` };
  if (plan.destroy) return { tone: "quiet", text: "Nothing is deployed." };
  return { tone: "good", text: "No changes. The cluster matches the project." };
}

const keeps = (count: number): string => `${counted(count, "object")} ${count === 1 ? "is" : "are"} kept.`;

/** What a run is doing, or how it has ended, in one line. */
export function headline(run: Run): Verdict | undefined {
  const { operation, destroy, rollback, phase, notice } = run;
  if (phase === "planning")
    return { tone: "busy", text: notice ?? "Comparing the project with the cluster…" };
  if (operation) {
    const doing = { restart: "Restarting", backup: "Backing up", restore: "Restoring" }[operation.kind];
    if (phase === "applying") return { tone: "busy", text: `${doing} \`${operation.instance}\`…` };
    return phase === "succeeded" && notice ? { tone: "good", text: notice } : undefined;
  }
  const doing = destroy ? "Destroying" : rollback ? "Rolling back" : "Applying";
  if (phase === "applying") return { tone: "busy", text: `${doing}…` };
  if (!run.changes) return undefined;
  if (phase === "failed") {
    const count = run.notReached.length;
    const left = count > 0 ? ` ${counted(count, "change")} ${count === 1 ? "was" : "were"} not reached.` : "";
    return run.isInterrupted
      ? { tone: "change", text: `${doing} was stopped.${left}` }
      : { tone: "bad", text: `${doing} failed.${left}` };
  }
  const kept = run.changes.filter(({ action }) => action === "keep").length;
  const done = destroy ? "Destroyed" : rollback ? `Rolled back to revision ${rollback}` : "Applied";
  if (kept === 0) return { tone: "good", text: `${done}.` };
  return { tone: "change", text: `${destroy ? "Destroyed in part" : done}. ${keeps(kept)}` };
}
