// From the project to what each card shows.

import type { Node } from "@xyflow/react";
import { entries, field, isConcealed, isObject } from "../api/json";
import type { Component, Instance, Json, Plan, Port, Project } from "../api/types";
import { isWithin } from "../state/view";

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
  /** In the plan, but no longer in the project. */
  gone: boolean;
};

export type CardNode = Node<CardData, "card">;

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
const TELLING = ["image", "fqdn", "kind", "replicas", "schedule", "endpoint", "version", "size", "port"];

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

/** What a plan lists generated secrets under. No instance can have this name. */
const GENERATED_SECRETS = "secrets";

export function cardsOf(project: Project, plan: Plan | null, scope: string | null): CardData[] {
  const known = new Set(project.instances.map(({ name }) => name));
  const depth = scope ? scope.split("/").length + 1 : 1;
  const planned = (plan?.changes ?? [])
    .filter(({ instance }) => !scope || isWithin(instance, scope))
    .map(({ instance }) => instance.split("/").slice(0, depth).join("/"));
  const gone = [...new Set(planned)]
    .filter((name) => name && name !== GENERATED_SECRETS && !known.has(name))
    .map((name): Instance => ({ name, type: "No longer in the project", parent: scope, written: null }));
  const into = Map.groupBy(project.wires, (wire) => wire.to);
  const outOf = Map.groupBy(project.wires, (wire) => wire.from);
  const children = Map.groupBy(project.instances, (instance) => instance.parent);
  return [...(children.get(scope) ?? []), ...gone].map((instance) => ({
    name: instance.name,
    type: instance.type,
    component: project.components.find(({ id }) => id === instance.type),
    filled: (into.get(instance.name) ?? []).flatMap(({ input, sort, from }): CardData["filled"] =>
      input ? [[input, sort === "default" ? from : null]] : [],
    ),
    used: [...new Set((outOf.get(instance.name) ?? []).flatMap(({ output }) => output ?? []))],
    args: keyArgs(instance),
    problems: project.diagnostics
      .filter((diagnostic) => isWithin(diagnostic.instance, instance.name))
      .map(({ message }) => message),
    childCount: children.get(instance.name)?.length ?? 0,
    gone: !known.has(instance.name),
  }));
}
