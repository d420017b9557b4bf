// Runs on real pods: what is stopped, rolled back, restored and kept.

import assert from "node:assert/strict";
import { browse, button, card, change, confirm, enter, find, panel, picture, written } from "./browser.js";

await browse(async (page) => {
  const run = page.getByRole("complementary");
  /** @param {string} command */
  const shell = async (command) => {
    await find(page, "web", "Live");
    await button(page, "Terminal").click();
    const terminal = page.getByRole("region", { name: "Terminal of web" });
    await terminal.getByText("/ #").waitFor();
    await page.keyboard.type(`${command} && echo $((6 * 7))-done\n`);
    await terminal.getByText("42-done").waitFor();
    await button(page, "Close the terminal").click();
  };
  await card(page, "web").getByText("healthy").waitFor();
  const project = await page.getByRole("heading", { level: 1 }).innerText();

  await shell("echo kept >/data/word");
  await button(page, "Back up now").dblclick();
  await run.getByText(/^Backed up web as snapshot/).waitFor();
  await shell("echo lost >/data/word");
  await button(page, "List snapshots").click();
  await button(page, "Restore…").waitFor();
  await picture(page, "backups");
  await button(page, "Restore…").click();
  await picture(page, "restore");
  await confirm(page, "Restore", "web");
  await run.getByText(/^Restored web from snapshot/).waitFor();
  await button(page, "Back to web").click();
  await button(page, "Restart…").click();
  await confirm(page, "Restart");
  await run.getByText(/^Restarted /).waitFor();
  await shell("grep kept /data/word");

  // A release that never gets ready is edited under, and stopped.
  change("word: first", "word: second");
  change("command: [sleep, '999']", "command: [sleep, '999'], readinessProbe: {exec: {command: ['false']}}");
  await card(page, "after").getByText("second").waitFor();
  await button(page, "Plan").click();
  await button(run, "Apply…").dblclick();
  await confirm(page, "Apply");
  await card(page, "web").getByText("working").waitFor();
  await picture(page, "applying");
  await find(page, "after");
  await enter(page, "args.data.word", "third");
  await written(/word: third/);
  await page.reload();
  await button(run, "Stop").click();
  await run.getByText("Applying was stopped. 1 change was not reached.").waitFor();
  await run.getByRole("region", { name: "Not reached" }).getByText("second").waitFor();
  await picture(page, "stopped");

  await button(page, "History").click();
  await run.getByText("apply interrupted").waitFor();
  await picture(page, "history");
  await run.getByText("Revision 2").click();
  await run.getByText(/readinessProbe/).waitFor();
  await picture(page, "revision");
  await button(page, "All revisions").click();
  await run.getByText("Revision 1").click();
  await button(page, "Plan a rollback to this").click();
  await button(run, "Roll back…").click();
  await confirm(page, "Roll back");
  await run.getByText("Rolled back to revision 1.").waitFor();
  await card(page, "web").getByText("healthy").waitFor();
  await button(page, "List view").click();
  await picture(page, "list");
  await button(page, "List view").click();

  // A destroy says what it has kept, and takes that only when it is told to.
  await button(page.getByRole("banner"), "Destroy…").click();
  const destroy = panel(page, "Destroy");
  await button(destroy, "Destroy…").click();
  await confirm(page, "Destroy", project);
  await destroy.getByText(/^Destroyed in part/).waitFor();
  await card(page, "web").getByText("kept").waitFor();
  await picture(page, "kept");
  await button(destroy, "Plan again").click();
  await destroy.getByText(/^Nothing to do/).waitFor();
  assert.equal(await button(destroy, "Destroy…").count(), 0);
  assert.doesNotMatch(await destroy.innerText(), / --\w/);
  await card(page, "web").getByRole("heading").dblclick();
  await page.getByRole("tab", { name: "Live" }).click();
  await run.getByText(/PersistentVolumeClaim.* is kept/).waitFor();
  assert.doesNotMatch(await run.innerText(), / --\w/);
  await button(page, "Last run").click();
  await destroy.getByLabel("Delete objects that hold data").click();
  await button(destroy, "Destroy…").click();
  await page.getByText("cannot be brought back").waitFor();
  await picture(page, "delete-data");
  await confirm(page, "Destroy", project);
  await destroy.getByText("Destroyed.").waitFor();
});
