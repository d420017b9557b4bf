import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { filtered, rowsOf } from "../src/list/rows";
import { headline, idleness, permitsOnOffer } from "../src/state/report";
import type { Server } from "../src/state/server";
import { survey } from "../src/state/survey";
import { change, plan, project, run, status } from "./fixtures";

const server = (more: Partial<Server>): Server => ({
  link: "open",
  checked: 1,
  project: project(),
  plan: null,
  run: null,
  status: status({ web: "healthy" }),
  ...more,
});

test("health is unknown without a connection, to the designer or to the cluster", () => {
  expect(survey(server({})).condition("web")).toBe("healthy");
  expect(survey(server({})).condition("api")).toBeUndefined();
  expect(survey(server({ link: "lost" })).condition("web")).toBe("unknown");
  expect(survey(server({ status: status({}, { error: "no route" }) })).condition("api")).toBe("unknown");
});

test("a composite is as well as its worst child, and what is only kept is not healthy", () => {
  const kept = [{ instance: "web", object: "PersistentVolumeClaim data", reason: "" }];
  const { condition } = survey(
    server({
      status: status({ "a/b": "healthy", "a/c": "degraded", ab: "healthy", web: "healthy" }, { kept }),
    }),
  );
  expect(["a", "a/b", "ab", "web"].map(condition)).toEqual(["degraded", "healthy", "healthy", "kept"]);
});

test("a failure shows until a later apply", () => {
  const endingAt = (endedAt: string) =>
    survey(
      server({ run: run({ phase: "planned", lastApply: { endedAt, failures: [["web", "it crashed"]] } }) }),
    );
  expect(endingAt("2020-01-01T10:01:00Z").condition("web")).toBe("failed");
  expect(endingAt("2020-01-01T09:59:00Z").condition("web")).toBe("healthy");
});

test("a plan counts only for the files and the state that it was made of", () => {
  const made = plan({ changes: [change("update")] });
  expect(survey(server({ plan: made, status: status({}, { appliedAt: "2999-01-01T00:00:00Z" }) })).plan).toBe(
    made,
  );
  expect(
    survey(server({ plan: made, status: status({}, { appliedAt: "2020-01-01T11:00:00Z" }) })).plan,
  ).toBeNull();
  expect(survey(server({ plan: made })).changes("web")).toHaveLength(1);
  expect(survey(server({ plan: made, project: project({ revision: 2 }) })).changes("web")).toEqual([]);
});

test("a run's headline has what was kept and what was not reached", () => {
  const runs = [
    run({ phase: "succeeded", destroy: true, changes: [change("delete")] }),
    run({ phase: "succeeded", destroy: true, changes: [change("delete"), change("keep")] }),
    run({
      phase: "failed",
      isInterrupted: true,
      changes: [],
      notReached: [change("create"), change("update")],
    }),
    run({ phase: "failed", error: "it was never planned" }),
  ];
  expect(runs.map((one) => headline(one)?.text)).toEqual([
    "Destroyed.",
    "Destroyed in part. 1 object is kept.",
    "Applying was stopped. 2 changes were not reached.",
    undefined,
  ]);
  expect(idleness(plan({ destroy: true, changes: [change("keep")] }))?.text).toBe(
    "Nothing to do. 1 object is kept.",
  );
});

test("each way on that the server words has its checkbox, and no other is offered", () => {
  const source = readFileSync(new URL("../../src/run/permits.rs", import.meta.url), "utf8");
  const labels = [...source.matchAll(/"“(.*)”"/g)].map(([, label]) => label ?? "");
  expect(labels).toHaveLength(Object.keys(run({}).permits).length);
  for (const label of labels) {
    const offered = permitsOnOffer(run({}), plan({ changes: [change("keep", [`“${label}” does it`])] }));
    expect(offered.map(([, text]) => text)).toEqual([label]);
  }
});

test("the list is filtered by words, by health and by changes", () => {
  const state = server({
    status: status({ web: "healthy", api: "degraded" }),
    plan: plan({ changes: [change("update")] }),
  });
  const { instances, components } = project();
  const rows = rowsOf(instances, components, () => [], survey(state), state.status);
  const shown = [
    filtered(rows, "", "Needs attention"),
    filtered(rows, "", "Changed"),
    filtered(rows, "Workload degr", "All"),
  ];
  expect(shown.map((some) => some.map(({ name }) => name))).toEqual([["api"], ["web"], ["api"]]);
});
