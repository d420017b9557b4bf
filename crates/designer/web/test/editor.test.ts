import { expect, test } from "vitest";
import type { Place } from "../src/api/types";
import { completeAt } from "../src/editor/completion";
import { marksIn } from "../src/editor/marks";
import { merged } from "../src/state/merge";
import { project, schema } from "./fixtures";

const WEB: Place = { instance: "web", path: [] };
const FILE: Place = { file: "lodestate.yaml", path: [] };

/** The bar in `text` is the caret. */
async function complete(text: string, place: Place) {
  const clean = text.replace("|", "");
  const found = await completeAt(clean, text.indexOf("|"), place, {
    project: project(),
    schemaOf: async () => schema,
  });
  return {
    labels: found?.options.map(({ label }) => label),
    first: found && clean.slice(0, found.from) + found.options[0]?.apply + clean.slice(found.to),
  };
}

test.each<[string, Place, string[]]>([
  ["type: workload\nti|", WEB, ["args", "inputs", "timeout"]],
  ["args:\n  replicas: 1\n  |\ntimeout: 1m", WEB, ["container", "containers"]],
  ["args: {container: {image: a, im|}}", WEB, ["imagePullPolicy"]],
  ["- im|", { instance: "web", path: ["args", "containers"] }, ["image", "imagePullPolicy"]],
  ["imagePullPolicy: A|", { instance: "web", path: ["args", "container"] }, ["Always", "Never"]],
  [
    "instances:\n  new:\n    type: workload\n    args:\n      re|",
    FILE,
    ["container", "containers", "replicas"],
  ],
  ["instances:\n  new: {type: wo|}", FILE, ["workload"]],
  ["inputs:\n  c|", WEB, ["calls"]],
  ["inputs: {calls: [a|]}", WEB, ["api"]],
  ["image: a-${{ |", WEB, ["vars.tag", "secrets.token", "api.service", "project.name", "env.name"]],
  ["image: ${{ api.service.|", WEB, ["api.service.host", "api.service.port"]],
])("completes %j", async (text, place, labels) => {
  expect((await complete(text, place)).labels).toEqual(labels);
});

test("a completion replaces its own word or reference, and nothing beside it", async () => {
  expect((await complete("a: x${{ va|rs.old }}y ${{ b }}", WEB)).first).toBe("a: x${{ vars.tag }}y ${{ b }}");
  expect((await complete("args:\n  co|nt: {}", WEB)).first).toBe("args:\n  container: {}");
  expect((await complete("image: $${{ va|", WEB)).labels).toBeUndefined();
});

test("an error is marked on its field, in whichever part of the file is open", () => {
  const problem = {
    message: "no",
    help: null,
    instance: "web",
    path: ["args", "container", "imgae"],
    location: null,
  };
  const marked = (text: string, place: Place) =>
    marksIn(text, place, project({ diagnostics: [problem] })).map(({ from, to }) => text.slice(from, to));
  expect(marked("instances:\n  web:\n    args: {container: {imgae: a}}", FILE)).toEqual(["imgae"]);
  expect(marked("instances:\n  other: {}", FILE)).toEqual([]);
  expect(marked("args:\n  container: {}", WEB)).toEqual(["container"]);
  expect(marked("imgae: a", { instance: "web", path: ["args", "container"] })).toEqual(["imgae"]);
  expect(marked("imgae: a", { instance: "api", path: ["args", "container"] })).toEqual([]);
  expect(marked("a: 1\na: 2", { instance: "api", path: [] })).toHaveLength(1);
});

test("a draft takes in other changes, unless they are of the same words", () => {
  const base = "image: web\nport: 8080\n";
  expect(merged(base, "image: api\nport: 8080\n", "image: web\nport: 9090\n")).toBe(
    "image: api\nport: 9090\n",
  );
  expect(merged(base, "image: web\nport: 8081\n", "image: web\nport: 9080\n")).toBeUndefined();
  expect(merged(base, `${base}a: 1`, `${base}b: 1`)).toBeUndefined();
  expect(merged(base, `${base}a: 1`, base.trim())).toBe(`${base}a: 1`);
});
