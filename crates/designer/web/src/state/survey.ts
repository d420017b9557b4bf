// What is known of each instance and its children: no more than the server has last said.

import type { Change, Kept, Plan, ProgressState, Run, Status } from "../api/types";
import { byInstance } from "./names";
import type { Server } from "./server";
import { CONDITIONS, type Condition, PROGRESS, worst } from "./summary";

export interface Survey {
  /** Why nothing is known of the clusters, if that is so. */
  blindness: string | undefined;
  /** The plan, until the project is edited or applied. */
  plan: Plan | null;
  condition: (instance: string) => Condition | undefined;
  /** How far the run that is under way has come with it. */
  progress: (instance: string) => ProgressState | undefined;
  changes: (instance: string) => Change[];
  kept: (instance: string) => Kept[];
  /** Why the last apply failed for it or its children. */
  failures: (instance: string) => [instance: string, reason: string][];
}

const NONE: never[] = [];

/** Whether someone has applied the project since `time`. An apply in the future is that of a clock which is fast. */
function isAppliedSince(status: Status | null, time: string | undefined): boolean {
  const applied = Date.parse(status?.appliedAt ?? "");
  return applied > Date.parse(time ?? "") && applied <= Date.now();
}

export const isSuperseded = (run: Run | null, status: Status | null): boolean =>
  isAppliedSince(status, run?.lastApply?.endedAt);

function make({ link, project, plan: latest, run, status }: Server): Survey {
  const isLinked = link === "open";
  const blindness = isLinked ? (status?.error ?? undefined) : "The page is not connected to the designer.";
  const isOvertaken = isAppliedSince(status, latest?.madeAt);
  const plan = latest?.revision === project?.revision && !isOvertaken ? latest : null;
  const healths = byInstance(status?.instances ?? [], ({ name }) => name);
  const kept = byInstance(status?.kept ?? [], ({ instance }) => instance);
  const changes = byInstance(plan?.changes ?? [], ({ instance }) => instance);
  const states = byInstance(Object.entries(run?.instances ?? {}), ([name]) => name);
  const stateOf = (instance: string) =>
    worst(
      PROGRESS,
      (states.get(instance) ?? []).map(([, { state }]) => state),
    );
  const failures = byInstance(
    isSuperseded(run, status) ? [] : (run?.lastApply?.failures ?? []),
    ([name]) => name,
  );
  return {
    blindness,
    plan,
    condition(instance) {
      if (blindness) return "unknown";
      const own = healths.get(instance) ?? [];
      const isKept =
        kept.has(instance) &&
        own.every(({ objects, health }) => objects.length === 0 && health !== "unknown");
      const present: Condition[] = isKept ? ["kept"] : own.map(({ health }) => health);
      if (failures.has(instance)) present.push("failed");
      return worst(CONDITIONS, present);
    },
    progress: (instance) => (isLinked && run?.phase === "applying" ? stateOf(instance) : undefined),
    changes: (instance) => changes.get(instance) ?? NONE,
    failures: (instance) => failures.get(instance) ?? NONE,
    kept: (instance) => kept.get(instance) ?? NONE,
  };
}

let last: { sources: unknown[]; survey: Survey } | undefined;

/** Every card asks, so the answer is worked out once for each update. */
export function survey(server: Server): Survey {
  const sources = [
    server.link,
    server.plan,
    server.run,
    server.status,
    server.plan?.revision === server.project?.revision,
  ];
  if (!last || last.sources.some((source, index) => source !== sources[index])) {
    last = { sources, survey: make(server) };
  }
  return last.survey;
}
