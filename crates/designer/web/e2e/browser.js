// Drives Chromium for tests/it/designer.rs, which starts the designer and sets these variables.

import assert from "node:assert/strict";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {import("playwright-core").Locator} Locator */

const { DESIGNER = "", CHROMIUM } = process.env;

/**
 * Runs `steps` on the designer's page, which must raise no error and ask no other host for anything.
 * @param {(page: Page) => Promise<void>} steps
 */
export async function browse(steps) {
  const browser = await chromium.launch({ executablePath: CHROMIUM });
  const page = await browser.newPage({ viewport: { width: 1500, height: 950 }, reducedMotion: "reduce" });
  /** @type {string[]} */
  const faults = [];
  page.setDefaultTimeout(90_000);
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
    await page.goto(DESIGNER);
    await steps(page);
    assert.deepEqual(faults, []);
  } catch (error) {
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
