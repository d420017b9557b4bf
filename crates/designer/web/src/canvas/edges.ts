// From the project's wires to the lines between cards.

import type { Edge } from "@xyflow/react";
import type { Port, Wire } from "../api/types";
import { tinted } from "../ui/Icon";
import { type CardData, CROWD } from "./cards";

export type WireEdge = Edge<{ wire: Wire }>;

/** The handles on a card's header, for wires that belong to no port. No port can have this name. */
export const WHOLE = "*";

/** An instance that feeds more than this many would bury the graph under its wires. */
const HUB = 12;

export function hubsOf(wires: Wire[]): Set<string> {
  const outOf = [...Map.groupBy(wires, (wire) => wire.from)];
  return new Set(
    outOf.filter(([, own]) => new Set(own.map(({ to }) => to)).size > HUB).map(([name]) => name),
  );
}

export function wiresBetween(cards: CardData[], wires: Wire[]): Wire[] {
  const names = new Set(cards.map(({ name }) => name));
  return wires.filter(({ from, to }) => names.has(from) && names.has(to));
}

/** The instances that `name` needs, and those that need it. */
export function neighboursOf(wires: Wire[], name: string | null): { needs: string[]; neededBy: string[] } {
  return {
    needs: [...new Set(wires.filter(({ to }) => to === name).map(({ from }) => from))],
    neededBy: [...new Set(wires.filter(({ from }) => from === name).map(({ to }) => to))],
  };
}

/** A hub's wires are drawn only when one of their ends is selected. */
export function edgesOf(cards: CardData[], wires: Wire[], selected: string | null): WireEdge[] {
  const components = new Map(cards.map(({ name, component }) => [name, component]));
  const hubs = hubsOf(wires);
  const edges = new Map<string, WireEdge>();
  for (const wire of wires) {
    const near = wire.from === selected || wire.to === selected;
    if (hubs.has(wire.from) && !near) continue;
    const output = components.get(wire.from)?.outputs.find(({ name }) => name === wire.output);
    const input = components.get(wire.to)?.inputs.find(({ name }) => name === wire.input);
    const handle = (port?: Port) => (port && cards.length <= CROWD ? port.name : WHOLE);
    const id = [wire.from, output?.name, wire.to, input?.name, wire.sort].join(" ");
    const removable = (wire.sort === "input" || wire.sort === "dependsOn") && !wire.to.includes("/");
    edges.set(id, {
      id,
      source: wire.from,
      sourceHandle: handle(output),
      target: wire.to,
      targetHandle: handle(input),
      className: near ? `${wire.sort} near` : wire.sort,
      style: tinted(output?.entity?.color),
      ariaLabel: `${wire.sort} from ${wire.from} to ${wire.to}`,
      selectable: removable,
      deletable: removable,
      data: { wire },
    });
  }
  return [...edges.values()];
}
