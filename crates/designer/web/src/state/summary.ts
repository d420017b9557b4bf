// Plans, progress and health, boiled down for one instance and its children.

import type { Action, Change, Health, ProgressState, Run, Status } from "../api/types";
import { isWithin } from "./view";

export type Tone = "good" | "change" | "bad" | "busy" | "quiet";

export const ACTIONS: Record<Action, { sign: string; tone: Tone }> = {
  create: { sign: "+", tone: "good" },
  update: { sign: "~", tone: "change" },
  patch: { sign: "~", tone: "change" },
  unpatch: { sign: "~", tone: "change" },
  adopt: { sign: "←", tone: "change" },
  run: { sign: "▸", tone: "busy" },
  store: { sign: "+", tone: "good" },
  retire: { sign: "=", tone: "change" },
  replace: { sign: "±", tone: "bad" },
  delete: { sign: "−", tone: "bad" },
  drop: { sign: "−", tone: "bad" },
  record: { sign: "=", tone: "quiet" },
  keep: { sign: "=", tone: "quiet" },
};

/** Worst first. */
export const HEALTH: Record<Health, Tone> = {
  degraded: "bad",
  missing: "bad",
  unknown: "change",
  progressing: "busy",
  stopped: "quiet",
  healthy: "good",
};

/** Most pressing first. */
export const PROGRESS: Record<ProgressState, Tone> = {
  failed: "bad",
  trouble: "change",
  working: "busy",
  stopped: "quiet",
  skipped: "quiet",
  applied: "good",
  ready: "good",
  removed: "quiet",
  unchanged: "quiet",
};

function first<Key extends string>(order: Record<Key, Tone>, present: Key[]): Key | undefined {
  return (Object.keys(order) as Key[]).find((key) => present.includes(key));
}

export function healthOf(status: Status, instance: string): Health | undefined {
  const own = status.instances.filter(({ name }) => isWithin(name, instance));
  return first(
    HEALTH,
    own.map(({ health }) => health),
  );
}

export function progressOf(run: Run, instance: string): ProgressState | undefined {
  const own = Object.entries(run.instances).filter(([name]) => isWithin(name, instance));
  return first(
    PROGRESS,
    own.map(([, { state }]) => state),
  );
}

export function tally(changes: Change[]): [Action, number][] {
  return (Object.keys(ACTIONS) as Action[])
    .map((action): [Action, number] => [action, changes.filter((change) => change.action === action).length])
    .filter(([, count]) => count > 0);
}

export const counted = (count: number, noun: string) => `${count} ${noun}${count === 1 ? "" : "s"}`;
