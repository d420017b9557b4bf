// Places the cards that the user has not placed.

import { Graph, layout } from "@dagrejs/dagre";
import { own } from "../api/json";
import type { Point, Positions, Wire } from "../api/types";
import { type CardData, heightOf, WIDTH } from "./cards";
import { hubsOf } from "./edges";

const GAP = 40;
const ISLAND_GAP = 80;
/** Dagre gives each rank one column, however long that gets, and it is slow with more cards than this. */
const SMALL = 24;

export interface Box extends Point {
  height: number;
}

interface Island {
  boxes: Map<string, Box>;
  width: number;
  height: number;
}

/** Groups the cards that wires join. */
function groups(cards: CardData[], wires: Wire[]): CardData[][] {
  const group = new Map(cards.map(({ name }) => [name, [name]]));
  for (const { from, to } of wires) {
    const [merged, kept] = [group.get(from), group.get(to)].sort(
      (one, other) => (one?.length ?? 0) - (other?.length ?? 0),
    );
    if (!kept || !merged || kept === merged) continue;
    kept.push(...merged);
    for (const name of merged) group.set(name, kept);
  }
  return [...Map.groupBy(cards, ({ name }) => group.get(name)).values()];
}

function layered(cards: CardData[], wires: Wire[]): Island {
  const graph = new Graph().setGraph({ rankdir: "LR", nodesep: GAP, ranksep: 70, edgesep: 4 });
  for (const card of cards) graph.setNode(card.name, { width: WIDTH, height: heightOf(card) });
  for (const { from, to } of wires) if (graph.hasNode(from)) graph.setEdge(from, to, {});
  layout(graph);
  const boxes = cards.map(({ name }): [string, Box] => {
    const { x, y, height } = graph.node(name);
    return [name, { x: x - WIDTH / 2, y: y - height / 2, height }];
  });
  return { boxes: new Map(boxes), width: graph.graph().width, height: graph.graph().height };
}

/** Each card after those that it needs, and otherwise near them. */
function inOrder(cards: CardData[], wires: Wire[]): CardData[] {
  const byName = new Map(cards.map((card) => [card.name, card]));
  const needs = Map.groupBy(wires, ({ to }) => to);
  const seen = new Set<string>();
  const ordered: CardData[] = [];
  const visit = (card: CardData | undefined) => {
    if (!card || seen.has(card.name)) return;
    seen.add(card.name);
    for (const { from } of needs.get(card.name) ?? []) visit(byName.get(from));
    ordered.push(card);
  };
  cards.forEach(visit);
  return ordered;
}

/** Pours cards into columns from left to right, so that they fill an area of the shape `aspect`. */
function poured(cards: CardData[], wires: Wire[], aspect: number): Island {
  const column = WIDTH + ISLAND_GAP;
  const limit = Math.sqrt(cards.reduce((area, card) => area + column * (heightOf(card) + GAP), 0) / aspect);
  const island: Island = { boxes: new Map(), width: WIDTH, height: 0 };
  let y = 0;
  for (const card of inOrder(cards, wires)) {
    const height = heightOf(card);
    if (y > 0 && y + height / 2 > limit) [island.width, y] = [island.width + column, 0];
    island.boxes.set(card.name, { x: island.width - WIDTH, y, height });
    island.height = Math.max(island.height, y + height);
    y += height + GAP;
  }
  return island;
}

function islandOf(cards: CardData[], wires: Wire[], aspect: number): Island {
  if (cards.length === 1 || cards.length > SMALL) return poured(cards, wires, aspect);
  const island = layered(cards, wires);
  const stretch = island.width / island.height / aspect;
  return cards.length > SMALL / 2 && (stretch > 4 || stretch < 1 / 4) ? poured(cards, wires, aspect) : island;
}

/** Puts islands in rows that are no wider than `limit`. */
function packed(islands: Island[], limit: number): Island {
  const whole: Island = { boxes: new Map(), width: 0, height: 0 };
  let [x, y] = [0, 0];
  for (const { boxes, width, height } of islands) {
    if (x > 0 && x + width > limit) [x, y] = [0, whole.height + ISLAND_GAP];
    for (const [name, box] of boxes) whole.boxes.set(name, { ...box, x: x + box.x, y: y + box.y });
    whole.width = Math.max(whole.width, x + width);
    whole.height = Math.max(whole.height, y + height);
    x += width + ISLAND_GAP;
  }
  return whole;
}

/** Lays out each island from left to right, and packs them so that they are as large as can be in a window of the shape `aspect`. */
function automatic(cards: CardData[], all: Wire[], aspect: number): Map<string, Box> {
  const hubs = hubsOf(all);
  const wires = all.filter(({ from }) => !hubs.has(from));
  const into = Map.groupBy(wires, ({ to }) => to);
  const islands = groups(cards, wires).map((group) =>
    islandOf(
      group,
      group.flatMap(({ name }) => into.get(name) ?? []),
      aspect,
    ),
  );
  const area = islands.reduce(
    (sum, { width, height }) => sum + (width + ISLAND_GAP) * (height + ISLAND_GAP),
    0,
  );
  const extent = ({ width, height }: Island) => Math.max(width, height * aspect);
  return [0.8, 1, 1.15, 1.3, 1.6]
    .map((stretch) => packed(islands, Math.sqrt(area * aspect) * stretch))
    .reduce((best, other) => (extent(other) < extent(best) ? other : best)).boxes;
}

/** The nearest place for `box`, along one axis, where it covers none of `taken`. */
export function clearOf(taken: Box[], box: Box, axis: "x" | "y"): Point {
  const covered = taken.find(
    (other) =>
      Math.abs(other.x - box.x) < WIDTH + GAP / 2 &&
      box.y < other.y + other.height + GAP / 2 &&
      other.y < box.y + box.height + GAP / 2,
  );
  if (!covered) return { x: Math.round(box.x), y: Math.round(box.y) };
  const beyond = axis === "x" ? covered.x + WIDTH + 2 * GAP : covered.y + covered.height + GAP;
  return clearOf(taken, { ...box, [axis]: beyond }, axis);
}

let last: { shape: string; boxes: Map<string, Box> } | undefined;

/** `aspect` is the width of the window over its height. */
export function arrange(
  cards: CardData[],
  wires: Wire[],
  saved: Positions,
  aspect: number,
): Map<string, Point> {
  const points = new Map<string, Point>();
  const taken: Box[] = [];
  const place = (card: CardData, point: Point) => {
    points.set(card.name, point);
    taken.push({ ...point, height: heightOf(card) });
  };
  for (const card of cards) {
    const point = own(saved, card.name);
    if (point) place(card, point);
  }
  if (points.size === cards.length) return points;
  const isAnyPinned = points.size > 0;
  // Most edits leave the graph's shape alone, and laying out a large one takes a noticeable moment.
  const shape = JSON.stringify([cards.map((card) => [card.name, heightOf(card)]), wires, aspect]);
  if (last?.shape !== shape) last = { shape, boxes: automatic(cards, wires, aspect) };
  for (const card of cards) {
    const box = last.boxes.get(card.name);
    if (box && !points.has(card.name)) place(card, clearOf(isAnyPinned ? taken : [], box, "y"));
  }
  return points;
}
