// From the project to what each card shows.

import type { Node } from "@xyflow/react";
import { entries, field, isConcealed, isObject } from "../api/json";
import type { Component, Diagnostic, Instance, Json, Port, Project } from "../api/types";
import { byInstance, isInstance, isWithin, parentOf } from "../state/names";

export type CardData = {
  name: string;
  type: string;
  component: Component | undefined;
  /** Each input that is filled, and the instance that `defaults` fills it from, if it does. */
  filled: [input: string, byDefault: string | null][];
  used: string[];
  args: [string, string][];
  problems: string[];
  childCount: number;
  /** No longer in the project, though a plan or something that was kept names it. */
  gone: boolean;
};

export type CardNode = Node<CardData, "card">;

/** With more cards than this, only those in view are drawn, and wires join cards and not ports. */
export const CROWD = 120;

/** These match canvas.css, so that cards are placed before they are measured. */
export const WIDTH = 260;
const [HEADER, ROW, PADDING, FOOTER] = [54, 20, 13, 30];

export function heightOf({ component, args, problems, childCount }: CardData): number {
  const section = (rows: number) => (rows ? rows * ROW + PADDING : 0);
  const ports = Math.max(component?.inputs.length ?? 0, component?.outputs.length ?? 0);
  return (
    HEADER +
    section(args.length) +
    section(ports) +
    FOOTER * (Math.sign(problems.length) + Math.sign(childCount))
  );
}

export function accepts(input: Port, output: Port): boolean {
  return input.entity !== null && output.acceptedAs.includes(input.entity.id);
}

/** The args that say most about an instance, in that order. */
const TELLING = [
  "image",
  "fqdn",
  "kind",
  "replicas",
  "schedule",
  "endpoint",
  "version",
  "storage",
  "size",
  "port",
];

function leaves(key: string, value: Json): [string, string][] {
  if (isObject(value)) return entries(value).flatMap(([name, inner]) => leaves(name, inner));
  const items = Array.isArray(value) ? value : [value];
  if (items.some((item) => typeof item === "object")) return [];
  const text = items.map((item) => (isConcealed(item) ? "••••••" : String(item))).join(", ");
  return [[key, text.replace(/\$\{\{\s*(.*?)\s*\}\}/g, "‹$1›").slice(0, 80)]];
}

function keyArgs(instance: Instance): [string, string][] {
  const rank = (key: string) => (TELLING.includes(key) ? TELLING.indexOf(key) : TELLING.length);
  return leaves("args", field(instance.written, "args") ?? null)
    .filter(([key], index, all) => all.findIndex(([other]) => other === key) === index)
    .sort(([one], [other]) => rank(one) - rank(other))
    .slice(0, 3);
}

/** The project's instances, and then those of `mentioned` and their composites that it no longer has. */
export function withGone(project: Project, mentioned: string[]): (Instance & { gone?: true })[] {
  const known = new Set(project.instances.map(({ name }) => name));
  const all = byInstance(mentioned.filter(isInstance), (name) => name).keys();
  const gone = [...all].filter((name) => !known.has(name));
  return [
    ...project.instances,
    ...gone.map((name) => ({
      name,
      key: name,
      type: "No longer in the project",
      parent: parentOf(name),
      written: null,
      gone: true as const,
    })),
  ];
}

/** What is wrong with each instance. One whose component cannot be read gets the errors that belong to no instance. */
export function problemsOf(project: Project): (instance: Instance) => Diagnostic[] {
  const own = byInstance(project.diagnostics, ({ instance }) => instance);
  const types = new Set(project.components.map(({ id }) => id));
  const general = project.diagnostics.filter(({ instance }) => !instance);
  return ({ name, type, written }) => own.get(name) ?? (types.has(type) || written === null ? [] : general);
}

export function cardsOf(project: Project, mentioned: string[], scope: string | null): CardData[] {
  const components = new Map(project.components.map((component) => [component.id, component]));
  const into = Map.groupBy(project.wires, (wire) => wire.to);
  const outOf = Map.groupBy(project.wires, (wire) => wire.from);
  const problems = problemsOf(project);
  const all = withGone(project, mentioned).filter(({ name }) => !scope || isWithin(name, scope));
  const children = Map.groupBy(all, (instance) => instance.parent);
  return (children.get(scope) ?? []).map((instance) => ({
    name: instance.name,
    type: instance.type,
    component: components.get(instance.type),
    filled: (into.get(instance.name) ?? []).flatMap(({ input, sort, from }): CardData["filled"] =>
      input ? [[input, sort === "default" ? from : null]] : [],
    ),
    used: [...new Set((outOf.get(instance.name) ?? []).flatMap(({ output }) => output ?? []))],
    args: keyArgs(instance),
    problems: problems(instance).map(({ message }) => message),
    childCount: instance.gone ? 0 : (children.get(instance.name)?.length ?? 0),
    gone: instance.gone ?? false,
  }));
}
