// Editing, with no cluster: the file and the page follow each other.

import assert from "node:assert/strict";
import { appendFileSync, writeFileSync } from "node:fs";
import { browse, button, card, enter, FILE, field, picture, read, rename } from "./browser.js";

const MARKUP = "<img src=x onerror=alert(1)>";

writeFileSync(
  "pair.yaml",
  `type: test.pair.v1
meta: {title: "${MARKUP}", description: "${MARKUP}"}
inputs: {k8sCluster: {entity: k8s.cluster.v1}}
defaults: {k8sCluster: inputs.k8sCluster}
instances: {left: {type: k8s.config-map.v1}, right: {type: k8s.config-map.v1}}
`,
);

await browse(async (page) => {
  await card(page, "cluster").waitFor();
  appendFileSync(
    FILE,
    `  team: {type: k8s.namespace.v1}
  # What the pods are told.
  notes:
    type: k8s.config-map.v1
    args: {data: {markup: "${MARKUP}", where: "\${{ team.namespace.metadata.name }}"}}
  pair: {type: test.pair.v1}
components: [pair.yaml]
`,
  );
  const original = read();
  await card(page, "notes").getByText(MARKUP).waitFor();
  await page.getByLabel("reference from team to notes").waitFor({ state: "attached" });
  await card(page, "pair").getByText(MARKUP).click();
  await page.locator(".about").getByText(MARKUP).waitFor();
  assert.equal(await page.locator('img[src="x"]').count(), 0);

  await button(card(page, "pair"), "Open 2 instances").click();
  await card(page, "pair/left").waitFor();
  await picture(page, "composite");
  await page.getByRole("navigation", { name: "Open composite" }).getByRole("button").first().click();

  await card(page, "notes").getByRole("heading").click();
  await page.getByText("Lifecycle").click();
  await field(page, "protect").getByRole("combobox").selectOption("true");
  await button(page, "Remove protect").click();
  await button(page, "Remove protect").waitFor({ state: "detached" });
  await button(field(page, "dependsOn"), "dependsOn").click();
  await button(page, "Add to dependsOn").click();
  await enter(page, "dependsOn.0", "cluster");
  await page.getByLabel("dependsOn from cluster to notes").waitFor({ state: "attached" });
  await button(page, "Remove dependsOn").click();
  await button(page, "Remove dependsOn").waitFor({ state: "detached" });
  assert.equal(read(), original);

  await card(page, "team").getByRole("heading").click();
  await rename(page, "crew");
  assert.match(read(), /crew: \{type: k8s.namespace.v1, renamedFrom: team\}.*\$\{\{ crew\.namespace/s);
  await card(page, "crew").getByRole("heading").click();
  await page.keyboard.press("Delete");
  await card(page, "notes").locator(".problem").click();
  await field(page, "args.data.where").getByRole("alert").waitFor();
  await button(page.getByRole("banner"), "Undo").click();
  await card(page, "crew").waitFor();
  await page.keyboard.press("Control+z");
  await card(page, "team").waitFor();
  assert.equal(read(), original);
  await button(page, "Redo").click();
  await card(page, "crew").waitFor();

  await button(page, "Project YAML").click();
  const text = page.getByRole("textbox", { name: FILE });
  const append = async () => {
    await text.press("Control+End");
    await page.keyboard.type("# Typed in the page.\n");
  };
  await append();
  appendFileSync(FILE, "# Typed in an editor.\n");
  await page.getByText("This text has changed in the file").waitFor();
  await picture(page, "yaml");
  await page.keyboard.press("Control+s");
  await button(page, "Discard").click();
  await text.getByText("# Typed in an editor.").waitFor();
  await append();
  await button(page, "Save").click();
  await button(page, "Save").waitFor({ state: "detached" });
  assert.ok(read().endsWith("# Typed in an editor.\n# Typed in the page.\n"));

  // An instance says why its composite cannot be read.
  appendFileSync("pair.yaml", "outputs: [\n");
  await button(page, "Fit to view").click();
  await card(page, "pair").locator(".problem").click();
  await page
    .getByRole("complementary")
    .getByText(/pair\.yaml:\d/)
    .waitFor();
  await picture(page, "broken");
  assert.equal(await page.getByText("there is no component").count(), 0);
  writeFileSync("pair.yaml", "type: test.pair.v1\ninstances: {}\n");
});
