// Places the cards that the user has not placed.

import { Graph, layout } from "@dagrejs/dagre";
import { own } from "../api/json";
import type { Point, Positions, Wire } from "../api/types";
import { type CardData, heightOf, WIDTH } from "./cards";
import { hubsOf } from "./edges";

const GAP = 40;
const ISLAND_GAP = 80;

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
    const [kept, merged] = [group.get(from), group.get(to)];
    if (!kept || !merged || kept === merged) continue;
    kept.push(...merged);
    for (const name of merged) group.set(name, kept);
  }
  return [...Map.groupBy(cards, ({ name }) => group.get(name)).values()];
}

function island(cards: CardData[], wires: Wire[]): Island {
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

/** Lays out each island from left to right, and fills a screen-shaped area with them, row by row. */
function automatic(cards: CardData[], all: Wire[]): Map<string, Box> {
  const hubs = hubsOf(all);
  const wires = all.filter(({ from }) => !hubs.has(from));
  const islands = groups(cards, wires).map((group) => island(group, wires));
  const area = islands.reduce(
    (sum, { width, height }) => sum + (width + ISLAND_GAP) * (height + ISLAND_GAP),
    0,
  );
  const limit = Math.max(Math.sqrt(area * 1.8), 3 * (WIDTH + ISLAND_GAP));
  const placed = new Map<string, Box>();
  let [x, y, bottom] = [0, 0, 0];
  for (const { boxes, width, height } of islands) {
    if (x > 0 && x + width > limit) [x, y] = [0, bottom + ISLAND_GAP];
    for (const [name, box] of boxes) placed.set(name, { ...box, x: x + box.x, y: y + box.y });
    x += width + ISLAND_GAP;
    bottom = Math.max(bottom, y + height);
  }
  return placed;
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

export function arrange(cards: CardData[], wires: Wire[], saved: Positions): Map<string, Point> {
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
  // Most edits leave the graph's shape alone, and laying out a large one takes a noticeable moment.
  const shape = JSON.stringify([cards.map((card) => [card.name, heightOf(card)]), wires]);
  if (last?.shape !== shape) last = { shape, boxes: automatic(cards, wires) };
  for (const card of cards) {
    const box = last.boxes.get(card.name);
    if (box && !points.has(card.name)) place(card, clearOf(taken, box, "y"));
  }
  return points;
}
