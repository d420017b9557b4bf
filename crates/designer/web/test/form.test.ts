import { expect, test } from "vitest";
import type { Json } from "../src/api/types";
import { typed } from "../src/form/control";
import { usualFields } from "../src/form/usual";
import { layerOf, overrides } from "../src/panels/layers";
import { followed } from "../src/state/items";
import { project } from "./fixtures";

const NUMBER = { kind: "text", texts: false, numbers: true, booleans: false, secret: false } as const;
const ANY = { ...NUMBER, texts: true, booleans: true };

test.each<[string, typeof NUMBER | typeof ANY, Json | undefined, Json]>([
  [" 30", NUMBER, 1, 30],
  ["2.50", NUMBER, undefined, 2.5],
  ["${{ vars.size }}", NUMBER, 1, "${{ vars.size }}"],
  ["8080", ANY, "eighty", 8080],
  ["8081", ANY, "8080", "8081"],
  ["1.10", ANY, undefined, "1.10"],
  ["007", ANY, 7, "007"],
  ["12345678901234567891", ANY, undefined, "12345678901234567891"],
  ["true", ANY, undefined, true],
  [" as typed ", ANY, undefined, " as typed "],
])("%j is saved without loss", (text, control, before, value) => {
  expect(typed(text, control, before)).toBe(value);
});

test("the fields that most users set come first", () => {
  const common = ["name", "namespace", "mode", "metadata"];
  expect(usualFields([...common, "stringData", "data", "type", "files"], [])).toEqual(["data", "stringData"]);
  expect(usualFields([...common, "privileged"], [])).toEqual(["privileged", ...common]);
  expect(usualFields([...common, "a", "b", "c", "d", "e"], ["e"])).toEqual(["e", "a", "b", "c"]);
  expect(usualFields(["name", "value", "valueFrom"], [])).toEqual(["name", "value", "valueFrom"]);
});

test("an environment has its own entry, or that of the longest pattern", () => {
  const environments = ["p*", "pr-*", "pr-1"];
  const layers = ["pr-1", "pr-2", "pr-", "dev", null].map((environment) =>
    layerOf(project({ environment, environments })),
  );
  expect(layers).toEqual(["pr-1", "pr-*", "p*", undefined, undefined]);
  const settings = { environments: { prod: { vars: { size: 3, key: "(secret-1)" } }, dev: {} } };
  const remarks = ["size", "key", "other"].map((name) => overrides(project({ settings }), ["vars", name]));
  expect(remarks).toEqual(["prod has its own: `3`.", "prod has its own.", undefined]);
});

test("a draft stays with its item, whatever happens to the list around it", () => {
  const place = (index: number, after: Json[]) =>
    followed(["list", index], { list: ["a", "b", "c"] }, { list: after })[1];
  expect(place(1, ["b", "c"])).toBe(0);
  expect(place(1, ["new", "a", "b", "c"])).toBe(2);
  expect(place(1, ["a", "edited", "c"])).toBe(1);
  expect(place(1, ["a", "c"])).toBe(2);
  expect(place(3, ["a", "b", "c", "written"])).toBe(3);
  expect(place(3, ["a"])).toBe(1);
});
