// Keeps what belongs to an instance with it through a rename, and through the undoing of one.

import type { Place, Project } from "../api/types";
import { useServer } from "./server";
import { useView } from "./view";

/** Those that this page has asked for, as pairs of names. */
export const renames = new Set<readonly [string, string]>();

/** The name that each instance has got whose old one is gone. */
const successors = new Map<string, string>();

/** Where `place` is now. An edit that waits for its turn may come after a rename. */
export function current(place: Place): Place {
  const instance = successors.get(place.instance ?? "");
  return instance ? { ...place, instance } : place;
}

const listeners: (() => void)[] = [];

export const afterRename = (listener: () => void): void => void listeners.push(listener);

const namesOf = (project: Project | null): Set<string> => new Set(project?.instances.map(({ name }) => name));

useServer.subscribe(({ project }, before) => {
  if (project === before.project || renames.size === 0) return;
  const [had, has] = [namesOf(before.project), namesOf(project)];
  for (const name of successors.keys()) if (has.has(name)) successors.delete(name);
  for (const [from, to] of [...renames].flatMap(([one, other]) => [
    [one, other] as const,
    [other, one] as const,
  ])) {
    if (!had.has(from) || has.has(from) || had.has(to) || !has.has(to)) continue;
    successors.set(from, to);
    if (useView.getState().selected === from) useView.setState({ selected: to });
    for (const listener of listeners) listener();
  }
});
