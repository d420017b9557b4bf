// The words and colours for plans, progress and health.

import type { Action, Change, Health, ProgressState, Run } from "../api/types";

export type Tone = "good" | "change" | "bad" | "busy" | "quiet";

export const ACTIONS: Record<Action, { sign: string; tone: Tone; done: string }> = {
  create: { sign: "+", tone: "good", done: "created" },
  update: { sign: "~", tone: "change", done: "updated" },
  patch: { sign: "~", tone: "change", done: "patched" },
  unpatch: { sign: "~", tone: "change", done: "unpatched" },
  adopt: { sign: "←", tone: "change", done: "adopted" },
  run: { sign: "▸", tone: "busy", done: "run" },
  store: { sign: "+", tone: "good", done: "stored" },
  retire: { sign: "=", tone: "change", done: "retired" },
  replace: { sign: "±", tone: "bad", done: "replaced" },
  delete: { sign: "−", tone: "bad", done: "deleted" },
  drop: { sign: "−", tone: "bad", done: "dropped" },
  record: { sign: "=", tone: "quiet", done: "recorded" },
  keep: { sign: "=", tone: "quiet", done: "kept" },
};

/** An instance's health, unless its last run has failed or all that is left of it is kept. */
export type Condition = Health | "failed" | "kept";

/** Worst first. */
export const CONDITIONS: Record<Condition, Tone> = {
  degraded: "bad",
  missing: "bad",
  failed: "bad",
  unknown: "change",
  progressing: "busy",
  stopped: "quiet",
  healthy: "good",
  kept: "quiet",
};

/** Most pressing first. */
export const PROGRESS: Record<ProgressState, Tone> = {
  failed: "bad",
  trouble: "change",
  working: "busy",
  stopped: "change",
  skipped: "change",
  kept: "quiet",
  applied: "good",
  ready: "good",
  removed: "quiet",
  unchanged: "quiet",
};

export function worst<Key extends string>(order: Record<Key, Tone>, present: Key[]): Key | undefined {
  return (Object.keys(order) as Key[]).find((key) => present.includes(key));
}

export const isBusy = (run: Run | null): boolean => run?.phase === "planning" || run?.phase === "applying";

export const when = (time: string): string =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function tally(changes: Change[]): [Action, number][] {
  return (Object.keys(ACTIONS) as Action[])
    .map((action): [Action, number] => [action, changes.filter((change) => change.action === action).length])
    .filter(([, count]) => count > 0);
}

export const counted = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? "" : "s"}`;
