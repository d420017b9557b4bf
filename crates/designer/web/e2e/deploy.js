// From an empty project to a healthy workload, by mouse and forms.

import assert from "node:assert/strict";
import { browse, button, card, enter, field, picture, rename } from "./browser.js";

await browse(async (page) => {
  const palette = page.getByRole("navigation", { name: "Components" });
  const pane = page.locator(".react-flow__pane");
  await page.getByText("No instances to show").waitFor();
  await picture(page, "empty");
  for (const starter of [/^A web server/, /^An app with a database/, /^Only a cluster/]) {
    await page.getByRole("button", { name: starter }).dblclick();
    await card(page, "cluster").waitFor();
    await button(page, "Valid").waitFor();
    await page.keyboard.press("Control+z");
  }
  await button(palette, "Existing cluster").dragTo(pane, { targetPosition: { x: 300, y: 300 } });
  await card(page, "cluster").waitFor();
  await palette.getByRole("searchbox").fill("workload");
  await button(palette, "Workload").click();
  await card(page, "workload").waitFor();
  await rename(page, "web");
  const web = card(page, "web");
  await web.locator(".problem").filter({ hasText: "k8sCluster" }).waitFor();

  await card(page, "cluster").locator('[data-port="output k8sCluster"]').hover();
  await page.mouse.down();
  await web.locator('[data-port="input namespace"]').hover();
  await web.locator(".port.fits").waitFor();
  assert.deepEqual(await web.locator(".port.fits").allInnerTexts(), ["k8sCluster*"]);
  await web.locator('[data-port="input k8sCluster"]').hover();
  await page.mouse.up();
  await page.getByLabel("input from cluster to web").waitFor({ state: "attached" });

  await button(field(page, "args.container"), "container").click();
  await enter(page, "args.container.image", process.env.IMAGE ?? "");
  await enter(page, "args.container.port", "eighty");
  await field(page, "args.container.port").getByRole("alert").waitFor();
  await enter(page, "args.container.port", "8080");
  await button(field(page, "args.container.command"), "command").click();
  for (const [index, word] of ["sh", "-c", "echo serving $TOKEN; exec httpd -f -p 8080"].entries()) {
    await button(page, "Add to command").click();
    await enter(page, `args.container.command.${index}`, word);
  }
  await button(field(page, "args.container.environment"), "environment").click();
  await page.getByLabel("New key of environment").fill("TOKEN");
  await page.keyboard.press("Enter");
  await enter(page, "args.container.environment.TOKEN", "${{ secrets.token }}");
  await button(page, "1 problem").click();
  await button(page, "Edit secrets as YAML").click();
  await page.getByRole("textbox", { name: "secrets as YAML" }).fill("token: {generate: password} # for web");
  await button(page, "Save").click();
  await button(page, "Valid").waitFor();

  await button(page, "Plan").click();
  await web.getByText(/\d to create/).waitFor();
  const plan = page.getByRole("complementary", { name: "Plan" });
  await plan.getByRole("button", { name: /Deployment/ }).click();
  await plan.getByText("containerPort: 8080").waitFor();
  await picture(page, "plan");
  await button(plan, "Apply…").click();
  await picture(page, "confirmation");
  await button(page.getByRole("dialog"), "Apply").click();
  await plan.getByText("Applied.").waitFor();
  await web.getByText("healthy").waitFor();

  await button(plan, "web").click();
  await page.locator("details.output summary").getByText("service", { exact: true }).waitFor();
  await button(page, "Logs").click();
  await page.getByRole("region", { name: "Logs of web" }).getByText("serving (secret)").waitFor();
  await button(page, "Terminal").click();
  const terminal = page.getByRole("region", { name: "Terminal of web" });
  await terminal.getByText("/ #").waitFor();
  await page.keyboard.type("echo $((6 * 7))-$TOKEN\n");
  await terminal.getByText("42-(secret)").waitFor();
  await picture(page, "live");
  await page.keyboard.type("exit\n");
  await terminal.getByText("Closed.").waitFor();
  await button(page, "Terminal").click();
  await terminal.getByText("Closed.").waitFor({ state: "detached" });
  await terminal.getByText("/ #").waitFor();
});
