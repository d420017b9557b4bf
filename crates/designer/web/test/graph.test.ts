import { expect, test } from "vitest";
import type { Wire } from "../src/api/types";
import { cardsOf, heightOf, WIDTH } from "../src/canvas/cards";
import { arrange } from "../src/canvas/layout";
import { search } from "../src/state/search";
import { share } from "../src/state/share";
import { instance, project } from "./fixtures";

const SHAPES: Record<string, (index: number) => number | undefined> = {
  loose: () => undefined,
  chain: (index) => index - 1,
  tree: (index) => Math.floor((index - 1) / 5),
  star: () => 0,
  triples: (index) => (index % 3 ? index - 1 : undefined),
};

test.each(Object.keys(SHAPES).flatMap((name) => [0.6, 1, 2].map((aspect) => [name, aspect] as const)))(
  "200 cards as a %s fill a window of the shape %d, and none covers another",
  (name, aspect) => {
    const instances = Array.from({ length: 200 }, (_, index) => instance(`w${index}`));
    const wires = instances.slice(1).flatMap(({ name: to }, index): Wire[] => {
      const from = SHAPES[name]?.(index + 1);
      return from === undefined
        ? []
        : [{ from: `w${from}`, output: null, to, input: null, sort: "dependsOn" }];
    });
    const cards = cardsOf(project({ instances, wires }), [], null);
    const height = Math.max(...cards.map(heightOf));
    const points = [...arrange(cards, wires, {}, aspect).values()];
    const shape =
      (Math.max(...points.map(({ x }) => x)) + WIDTH) / (Math.max(...points.map(({ y }) => y)) + height);
    expect(Math.max(shape / aspect, aspect / shape)).toBeLessThan(1.5);
    const covered = points.filter((one) =>
      points.some(
        (other) => one !== other && Math.abs(one.x - other.x) < WIDTH && Math.abs(one.y - other.y) < height,
      ),
    );
    expect([points.length, covered]).toEqual([200, []]);
  },
);

test("what a plan removes has a card, and what it says of state has none", () => {
  const cards = cardsOf(project(), ["old/child", "secrets", "vars", "outputs", "web"], null);
  expect(cards.map(({ name, gone }) => [name, gone])).toEqual([
    ["web", false],
    ["api", false],
    ["old", true],
  ]);
});

test("a search finds a whole name first", () => {
  expect(search(["my-api", "api-2", "web", "api"], "API", (name) => [name])).toEqual([
    "api",
    "api-2",
    "my-api",
  ]);
});

test("an update keeps the parts that it has not changed", () => {
  const last = { same: [{ a: 1 }], other: { a: 1, b: 2 } };
  const next = share(last, { same: [{ a: 1 }], other: { b: 2, a: 1 } });
  expect(next.same).toBe(last.same);
  expect(Object.keys(next.other)).toEqual(["b", "a"]);
  expect(share(last, structuredClone(last))).toBe(last);
});
