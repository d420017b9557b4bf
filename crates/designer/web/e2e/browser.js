// Drives Chromium for tests/it/designer, which starts the designer and sets these variables.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {import("playwright-core").Locator} Locator */

const { DESIGNER = "", CHROMIUM, LODESTATE_SCREENSHOTS } = process.env;
const PATIENCE = 90_000;

export const FILE = "lodestate.yaml";
export const read = () => readFileSync(FILE, "utf8");

/**
 * Changes the project file as an editor would.
 * @type {(old: string, text: string) => void}
 */
export function change(old, text) {
  assert.ok(read().includes(old), `${old} is not in ${read()}`);
  writeFileSync(
    FILE,
    read().replace(old, () => text),
  );
}

/**
 * Waits until the project file matches, or with `wanted` false until it does not.
 * @type {(pattern: RegExp, wanted?: boolean) => Promise<void>}
 */
export async function written(pattern, wanted = true) {
  for (const start = Date.now(); pattern.test(read()) !== wanted; await setTimeout(20)) {
    assert.ok(Date.now() - start < PATIENCE, `${pattern} in ${read()}`);
  }
}

/**
 * Saves a picture of the page in each theme, if a folder for those is named.
 * @type {(page: Page, name: string) => Promise<void>}
 */
export async function picture(page, name) {
  for (const theme of LODESTATE_SCREENSHOTS ? ["light", "dark"] : []) {
    await page.locator(`[aria-label="Use the ${theme} theme"]`).evaluateAll((buttons) => {
      for (const button of buttons) if (button instanceof HTMLElement) button.click();
    });
    await setTimeout(400);
    await page.screenshot({ path: `${LODESTATE_SCREENSHOTS}/${name}-${theme}.png` });
  }
}

/**
 * Holds back the page's edits, as a slow machine would, until the result is called.
 * @type {(page: Page) => Promise<() => void>}
 */
export async function holdEdits(page) {
  let release = () => {};
  const released = new Promise((resolve) => (release = () => resolve(null)));
  await page.route("**/api/edit", (route) => released.then(() => route.continue()), { times: 1 });
  return release;
}

/**
 * Runs `steps` on the designer's page, which must raise no error and ask no other host for anything.
 * @param {(page: Page) => Promise<void>} steps
 * @param {(page: Page) => Promise<void>} [prepare] what is done before the page loads
 */
export async function browse(steps, prepare) {
  const browser = await chromium.launch({ executablePath: CHROMIUM });
  const page = await browser.newPage({ viewport: { width: 1500, height: 950 }, reducedMotion: "reduce" });
  /** @type {string[]} */
  const faults = [];
  page.setDefaultTimeout(PATIENCE);
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on(
    "console",
    (message) => /Content.Security.Policy/.test(message.text()) && faults.push(message.text()),
  );
  page.on(
    "request",
    (request) => new URL(request.url()).host === new URL(DESIGNER).host || faults.push(request.url()),
  );
  try {
    await prepare?.(page);
    await page.goto(DESIGNER);
    await steps(page);
    assert.deepEqual(faults, []);
  } catch (error) {
    await picture(page, "failure");
    console.error(faults, await page.locator("body").innerText());
    throw error;
  } finally {
    await browser.close();
  }
}

/** @type {(page: Page, name: string) => Locator} */
export const card = (page, name) => page.getByRole("article", { name, exact: true });

/** @type {(within: Page | Locator, name: string) => Locator} */
export const button = (within, name) => within.getByRole("button", { name, exact: true });

/** @type {(page: Page, path: string) => Locator} */
export const field = (page, path) => page.locator(`[data-field="${path}"]`);

/**
 * Types a value into a field, and waits until it has come back from the file.
 * @type {(page: Page, path: string, text: string) => Promise<void>}
 */
export async function enter(page, path, text) {
  await field(page, path).locator("input").fill(text);
  const saved = page.waitForResponse("**/api/edit");
  await page.keyboard.press("Enter");
  assert.equal((await saved).status(), 200);
  await field(page, path).and(page.locator(".set")).waitFor();
}

/** @type {(page: Page, name: string) => Promise<void>} */
export async function rename(page, name) {
  await page.getByLabel("Instance name").fill(name);
  await page.keyboard.press("Enter");
  await card(page, name).waitFor();
}

/** @type {(page: Page, name: string) => Locator} */
export const panel = (page, name) => page.getByRole("complementary", { name, exact: true });

/**
 * Opens an instance's panel by keyboard, on one of its tabs.
 * @type {(page: Page, name: string, tab?: string) => Promise<void>}
 */
export async function find(page, name, tab = "Settings") {
  await page.keyboard.press("Control+k");
  await page.getByPlaceholder("Find an instance").fill(name);
  await page.keyboard.press("Enter");
  await page.locator(".panel:focus").waitFor();
  await page.getByRole("tab", { name: tab }).click();
}

/**
 * Confirms the dialog that is open, typing `word` if it asks for one.
 * @type {(page: Page, action: string, word?: string) => Promise<void>}
 */
export async function confirm(page, action, word) {
  const dialog = page.getByRole("dialog");
  if (word) {
    assert.ok(await button(dialog, action).isDisabled());
    await dialog.getByRole("textbox").fill(word);
  }
  await button(dialog, action).click();
}
