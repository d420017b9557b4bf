// A large project with environments, by keyboard and in a narrow window.

import assert from "node:assert/strict";
import { appendFileSync } from "node:fs";
import { browse, button, card, enter, FILE, field, find, panel, picture, written } from "./browser.js";

const workload = (/** @type {number} */ index) => `  payment-service-${index}:
    type: k8s.apps.workload.v1
    dependsOn: [${index > 0 ? `payment-service-${Math.floor((index - 1) / 6)}` : "keys"}]
    args: {replicas: "\${{ vars.replicas }}", container: {image: pay, port: 80}}
`;

appendFileSync(
  FILE,
  `${Array.from({ length: 200 }, (_, index) => workload(index)).join("")}  keys: {type: k8s.secret.v1}
  team:
    type: k8s.config-map.v1
    forEach: {red: one, blue: two}
    args: {data: {word: "\${{ each.value }}"}}
vars: {replicas: 1}
environments:
  staging: {}
  prod: {vars: {replicas: 3}}
`,
);

await browse(async (page) => {
  const { keyboard } = page;
  await card(page, "payment-service-199").waitFor();
  await page.waitForFunction(() => {
    const pane = document.querySelector(".canvas")?.getBoundingClientRect() ?? new DOMRect();
    const cards = [...document.querySelectorAll(".card")].map((card) => card.getBoundingClientRect());
    const span = Math.max(...cards.map(({ right }) => right)) - Math.min(...cards.map(({ left }) => left));
    const isInside = cards.every(
      ({ top, bottom, left, right }) =>
        top >= pane.top && bottom <= pane.bottom && left >= pane.left && right <= pane.right,
    );
    return cards.length === 204 && isInside && span > 0.7 * pane.width;
  });
  await picture(page, "large");

  await keyboard.press("Control+k");
  await keyboard.type("service-17");
  await picture(page, "finder");
  await keyboard.press("Enter");
  await card(page, "payment-service-17").getByText("k8sCluster").waitFor();
  const neededBy = page.getByRole("navigation", { name: "Needed by" });
  assert.equal(await neededBy.getByRole("button").count(), 6);
  await button(page.getByRole("navigation", { name: "Needs" }), "payment-service-2").press("Enter");
  await button(neededBy, "payment-service-17").waitFor();
  await button(page, "Fit to view").click();
  await page.waitForFunction(() => document.querySelectorAll(".react-flow__node.near").length === 8);
  await picture(page, "neighbours");

  await page.setViewportSize({ width: 900, height: 700 });
  await keyboard.press("Escape");
  await button(page, "List view").press("Enter");
  await page.getByPlaceholder("Filter by").fill("config");
  await page.getByText("2 of 204 instances").waitFor();
  await button(page, "team-red").press("Enter");
  await panel(page, "Instance").getByText("all 2 instances").waitFor();
  await enter(page, "forEach.red", "three");
  await written(/forEach: \{red: three, blue: two\}/);
  await picture(page, "narrow-list");
  await find(page, "keys");
  await page.getByLabel("New key of data").waitFor();
  await button(page, "List view").click();

  // Each environment has its own values, and the shared ones say where they do not count.
  await page.getByLabel("Environment", { exact: true }).selectOption("prod");
  await find(page, "payment-service-5");
  await page.getByText("The file makes that 3 in prod").waitFor();
  await picture(page, "narrow");
  const plan = await button(page, "Plan").boundingBox();
  assert.ok(plan && plan.x + plan.width <= 900);
  await button(page, "Project").click();
  await enter(page, "environments.prod.vars.replicas", "4");
  await picture(page, "environment");
  await page.getByRole("tab", { name: "staging" }).click();
  assert.equal(await field(page, "environments.staging.vars.replicas").getByPlaceholder("1").count(), 1);
  await page.getByRole("tab", { name: "Shared" }).click();
  await page.getByText("prod has its own: 4.").waitFor();
  await picture(page, "project");
  await page.getByLabel("New environment").fill("dev");
  await keyboard.press("Enter");
  await enter(page, "environments.dev.vars.replicas", "0");
  await written(
    /vars: \{replicas: 1\}.*staging: \{\}\n {2}prod: \{vars: \{replicas: 4\}\}\n {2}dev:\s+vars:\s+replicas: 0/s,
  );

  // Enter adds the best match of the palette, and opens the card that has the focus.
  await button(page, "Close").press("Enter");
  await keyboard.press("/");
  await page.locator(".palette input:focus").waitFor();
  await keyboard.type("valkey\n");
  await page.locator(".panel:focus").getByText("k8s.apps.valkey.v1").waitFor();
  await card(page, "valkey").waitFor();
  await keyboard.press("Escape");
  await panel(page, "Instance").waitFor({ state: "detached" });
  await page.locator('.react-flow__node[data-id="valkey"]').press("Enter");
  await page.locator(".panel:focus").waitFor();
});
