// What people do in a hurry, with no cluster. None of it may lose work.

import assert from "node:assert/strict";
import { appendFileSync } from "node:fs";
import {
  browse,
  button,
  card,
  change,
  FILE,
  field,
  find,
  holdEdits,
  picture,
  read,
  written,
} from "./browser.js";

appendFileSync(
  FILE,
  `  cart:
    type: k8s.apps.workload.v1
    args:
      replicas: 1
      container:
        image: cart:1
        port: 8080
        command: [one, two, three, four, five]
        environment: {CHANNEL: 1234567890123456789, NOTE: 'for now'}
  chart:
    type: k8s.manifests.v1
    args:
      objects: []
  mail: {type: k8s.apps.workload.v1, args: {container: {image: mail, port: 25}}}
vars: {tag: one}
`,
);

/** @type {import("playwright-core").WebSocketRoute[]} */
const sockets = [];
let isCut = false;

/** @param {import("playwright-core").Page} page */
async function hurry(page) {
  const { keyboard } = page;
  /** @param {string} path */
  const input = (path) => field(page, path).locator("input").first();
  const image = input("args.container.image");

  // Keys after a save stay in the field, and keys after a click on nothing go nowhere.
  await card(page, "cart").getByRole("heading").click();
  await image.fill("cart:22");
  let release = await holdEdits(page);
  await keyboard.press("Enter");
  await keyboard.press("Backspace");
  await keyboard.type("3");
  release();
  await written(/image: cart:22/);
  await keyboard.type("4\n");
  await written(/image: cart:234/);
  await page.locator(".about").click();
  await keyboard.press("Backspace");
  await page.getByRole("heading", { level: 1 }).click();
  await keyboard.press("Delete");

  // A double click removes one item, and an emptied item keeps its index.
  await button(field(page, "args.container.command.0"), "Remove 1").dblclick({ delay: 120 });
  await written(/command: \[two, three, four, five\]/);
  await field(page, "args.container.command.4").waitFor({ state: "detached" });
  await input("args.container.command.0").fill("");
  await button(field(page, "args.container.command.2"), "Remove 3").click();
  await written(/command: \["", three, five\]/);

  // An item takes its draft and its focus along when another program moves it, or breaks the file for a moment.
  await field(page, "args.container.command.3").waitFor({ state: "detached" });
  await input("args.container.command.1").fill("third");
  change('["", three', '[zero, "", three');
  await field(page, "args.container.command.3").waitFor();
  change("vars: {", "vars: {{");
  await page.getByText("The project cannot be read").waitFor();
  await keyboard.type("/last");
  change("vars: {{", "vars: {");
  await card(page, "cart").waitFor();
  await keyboard.press("Enter");
  await written(/command: \[zero, "", third\/last, five\]/);

  // A credential is hidden when its field is left, and not while it is typed.
  await page.getByLabel("New key of environment").fill("DB_PASSWORD");
  await keyboard.press("Tab");
  await keyboard.type("first-half\n");
  await field(page, "args.container.environment.DB_PASSWORD")
    .getByPlaceholder(/^Hidden/)
    .waitFor();
  await keyboard.type("-second\n");
  await written(/DB_PASSWORD: first-half-second/);

  // Scalars keep their text.
  await input("args.container.environment.CHANNEL").press("End");
  await keyboard.type("1\n");
  await written(/CHANNEL: "?12345678901234567891"?,/);
  await input("args.replicas").fill(" 30");
  await keyboard.press("Tab");
  await written(/replicas: 30\n/);
  for (const name of ["A", "B"]) {
    await page.getByLabel("New key of environment").fill(name);
    await keyboard.press("Enter");
  }
  await input("args.container.environment.A").fill("http://:80/");
  for (const key of ["Home", ...Array(7).fill("ArrowRight")]) await keyboard.press(key);
  await keyboard.type("${{ mail.service.ho");
  await page.getByRole("option", { name: "mail.service.host", exact: true }).waitFor();
  await picture(page, "form");
  await keyboard.press("Enter");
  await input("args.container.environment.B").fill("b");
  await written(/A: "http:\/\/\$\{\{ mail.service.host \}\}:80\/"/);

  // The focus stays through a rename, and what is typed meanwhile reaches the renamed instance.
  await page.getByLabel("Instance name").fill("basket");
  await written(/B: b/);
  release = await holdEdits(page);
  await input("args.container.environment.NOTE").click();
  await keyboard.press("End");
  await keyboard.type(" and");
  release();
  await card(page, "basket").waitFor();
  await keyboard.type(" later\n");
  await written(/NOTE: 'for now and later'/);

  // A refused value is not shown as the file's, and is not lost.
  await image.fill("mine");
  change("image: cart:234", "image: theirs");
  await card(page, "basket").getByText("theirs").waitFor();
  await keyboard.press("Enter");
  await field(page, "args.container.image").getByText("Not saved").waitFor();
  assert.equal(await image.inputValue(), "theirs");
  await picture(page, "refused");
  await button(page, "Edit again").click();
  await keyboard.press("Enter");
  await written(/image: mine/);

  // YAML: Tab indents, completion knows the schema, and a save moves no caret.
  await page.getByRole("tab", { name: "YAML" }).click();
  const editor = page.getByRole("textbox", { name: /as YAML/ });
  await editor.press("Control+End");
  await keyboard.press("Enter");
  await keyboard.press("Shift+Home");
  await keyboard.type("timeout: 5m");
  await keyboard.press("Escape");
  release = await holdEdits(page);
  await keyboard.press("Control+s");
  await keyboard.type(" # slow\n");
  release();
  await written(/timeout: 5m/);
  await keyboard.type("prot");
  await page.getByRole("option", { name: "protect" }).waitFor();
  await picture(page, "completion");
  await page.getByRole("option", { name: "protect" }).click();
  await keyboard.type("[true");
  await page.locator(".cm-lintRange-error, .cm-lintPoint-error").first().waitFor({ state: "attached" });
  await keyboard.press("Tab");
  assert.match(await editor.innerText(), /timeout: 5m # slow\n {2}protect: \[true$/);
  await keyboard.press("Shift+Tab");

  // A draft that cannot be saved is marked, and outlives its panel, a rename and a change of a field.
  await card(page, "mail").getByRole("heading").click();
  await card(page, "basket").getByText("unsaved").waitFor();
  await find(page, "basket");
  await input("args.replicas").fill("2");
  await page.getByLabel("Instance name").fill("cart");
  await keyboard.press("Enter");
  await card(page, "cart").getByText("unsaved").waitFor();
  await button(page, "1 unsaved").click();
  await picture(page, "unsaved");
  await button(page, "Open").click();
  await editor.getByText("replicas: 2").waitFor();
  await editor.getByText("protect").click();
  await keyboard.press("End");
  for (const _ of "[true") await keyboard.press("Backspace");
  await keyboard.type("true");
  await card(page, "mail").getByRole("heading").click();
  await written(/replicas: 2\n.*timeout: 5m # slow\n {4}protect: true\n/s);
  assert.doesNotMatch(read(), /renamedFrom/);

  // Deleting takes the canvas's focus, and can be undone.
  const before = read();
  await page.locator('.react-flow__node[data-id="cart"]').press("Backspace");
  await card(page, "chart").getByRole("heading").click();
  await keyboard.press("Backspace");
  await page.getByText("Deleted chart from the project.").waitFor();
  await picture(page, "deleted");
  await button(page.getByRole("main"), "Undo").click();
  await card(page, "chart").waitFor();
  assert.equal(read(), before);

  // While the connection is down, nothing is claimed and nothing typed is lost.
  await button(page, "Project").click();
  isCut = true;
  await page.route("**/api/*", (route) => (isCut ? route.abort() : route.fallback()));
  await Promise.all(sockets.map((socket) => socket.close()));
  await page.getByText("Not connected.").waitFor();
  await card(page, "cart").getByText("unknown").waitFor();
  await input("vars.tag").fill("two");
  await keyboard.press("Enter");
  await field(page, "vars.tag").getByText("does not answer").waitFor();
  await picture(page, "disconnected");
  await keyboard.type("fold");
  isCut = false;
  await page.getByText("Not connected.").waitFor({ state: "detached" });
  await keyboard.press("Enter");
  await written(/tag: twofold/);
  await input("vars.tag").fill("");
  await keyboard.press("Enter");
  await written(/vars: \{tag: ""\}/);

  // A tab without the token is told how to get back in.
  await button(page, "1 unsaved").waitFor({ state: "detached" });
  await page.evaluate(() => sessionStorage.clear());
  await page.reload();
  await page.getByText("lacks its token").waitFor();
}

await browse(hurry, (page) =>
  page.routeWebSocket(/api\/events/, (socket) => {
    sockets.push(socket);
    if (isCut) void socket.close();
    else socket.connectToServer();
  }),
);
