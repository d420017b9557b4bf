// The requests that change the project's files.

import { messageOf, post } from "../api/client";
import { valueAt } from "../api/json";
import type { Edit, Json, Place, Project, WireEnds } from "../api/types";
import { current, renames } from "./renames";
import { receive, useServer } from "./server";
import { counted } from "./summary";
import { complain, useView } from "./view";

let queue: Promise<unknown> = Promise.resolve();

/** Runs requests one after another, so that each sees the project that the last one left. */
export function inTurn<T>(request: () => Promise<T>): Promise<T> {
  const result = queue.then(request);
  queue = result.catch(() => undefined);
  return result;
}

let editsMade = 0;

/** Makes an edit at once, and rejects with the reason if it is refused. */
export async function send(change: Edit): Promise<void> {
  editsMade++;
  useView.setState(({ message }) => ({ message: message?.undo ? null : message }));
  receive(await post<Project>("edit", { revision: useServer.getState().project?.revision, ...change }));
}

/** Makes a request in its turn, tells the user if it is refused, and says whether it was made. */
export async function attempt(request: () => Promise<unknown>): Promise<boolean> {
  useView.setState(({ message }) => ({ message: message?.undo ? message : null }));
  try {
    await inTurn(request);
    return true;
  } catch (error) {
    complain(messageOf(error));
    return false;
  }
}

export const edit = (change: Edit): Promise<boolean> => attempt(() => send(change));

/** What the project has at a place of an instance or of its settings. */
export function writtenAt(project: Project | null, { instance, path }: Place): Json | undefined {
  const root = instance
    ? project?.instances.find(({ name }) => name === instance)?.written
    : project?.settings;
  return valueAt(root, path);
}

/** Sets a value, or with none removes it, unless an edit before it has given its index to another item. */
export function write(place: Place, value: Json | undefined): Promise<boolean> {
  const lengths = (at: Place): number[] =>
    at.path.map((_, depth) => {
      const holder = writtenAt(useServer.getState().project, { ...at, path: at.path.slice(0, depth) });
      return Array.isArray(holder) ? holder.length : 0;
    });
  const seen = lengths(place);
  return attempt(() => {
    const at = current(place);
    if (lengths(at).some((length, depth) => length < (seen[depth] ?? 0))) {
      throw new Error("the list has just changed, so this edit was not made: look again, and repeat it");
    }
    return send(value === undefined ? { op: "unset", place: at } : { op: "set", place: at, value });
  });
}

export async function rename(instance: string, name: string): Promise<boolean> {
  const pair = [instance, name] as const;
  renames.add(pair);
  const isRenamed = await edit({ op: "rename", instance, name });
  if (!isRenamed) renames.delete(pair);
  return isRenamed;
}

/** Says what an edit has taken away, and offers to undo it. */
export function announce(text: string): void {
  const last = editsMade;
  const undo = () =>
    attempt(() => {
      if (editsMade !== last) throw new Error("another edit has come since: the toolbar undoes them in turn");
      return send({ op: "undo" });
    });
  useView.setState({ message: { text, undo } });
}

/** The members of a `forEach` share their inputs, so what is done to one's is done " for all" of them. */
export function forAll(instance: string): string {
  const instances = useServer.getState().project?.instances ?? [];
  const key = instances.find(({ name }) => name === instance)?.key;
  const count = instances.filter((other) => !other.parent && other.key === key).length;
  return count > 1 ? ` for all ${count} instances of \`${key}\`` : "";
}

export async function remove(instances: string[], wires: WireEnds[]): Promise<void> {
  const [only] = instances;
  if (instances.length + wires.length === 0) return;
  const renamed = () => instances.map((instance) => current({ instance, path: [] }).instance ?? instance);
  if (!(await attempt(() => send({ op: "delete", instances: renamed(), wires })))) return;
  if (!only)
    announce(
      `Removed ${counted(wires.length, "wire")}${wires.map(({ to }) => forAll(to)).find(Boolean) ?? ""}.`,
    );
  else
    announce(
      `Deleted ${instances.length > 1 ? counted(instances.length, "instance") : `\`${only}\``} from the project.`,
    );
}
