// Tests finding and resuming a task whose code has changed, and erasing one whose log cannot be
// read.

import { readFile, writeFile } from "node:fs/promises";
import AxeBuilder from "@axe-core/playwright";
import { test as base, expect } from "./fixtures.js";

const test = base.extend({
  config: ({ worker }, use) => use(worker.config),

  /** Opens the page of a task that charged 5, and is held because the code now charges 7. */
  held: async ({ ui, server, worker }, use) => {
    const { id } = await server.send("an old order");
    worker.steps = [{ name: "charge", input: "7" }];
    await ui.open(server, `/tasks/${id}`);
    await ui.button("Signal").click();
    await ui.button("Send the signal").click();
    await expect(ui.activity).toContainText(
      'The journal expects the step "charge", but the code came to the step "charge" with another input.',
    );
    await use(id);
  },
});

const expectAccessible = async (page) =>
  expect((await new AxeBuilder({ page }).analyze()).violations).toEqual([]);

test("the overview leads to a held task, which is answered and resumed", async ({
  page,
  ui,
  server,
  worker,
  held,
}) => {
  await server.send("a new order");
  await ui.open(server, "/tasks");
  await expect(page.locator("table.tasks .badge")).toHaveText(["Input required", "Held"]);
  await ui.open(server, "/");
  await expect(ui.link("1 task held")).toBeVisible();
  await expectAccessible(page);
  await ui.link("1 task held").click();
  await expect(ui.combobox("Held")).toHaveValue("true");
  await expect(ui.titles).toHaveText(["an old order"]);
  await ui.titles.click();
  await expect(page).toHaveURL(new RegExp(held));
  await expect(ui.activity).toContainText("Saved, but not called“charge”");
  await expect(ui.rows("Held")).toHaveText([/waiting for a fix.*The journal expects/]);
  await expectAccessible(page);
  await page.setViewportSize({ width: 360, height: 740 });
  await expect(ui.button("Erase")).toBeInViewport({ ratio: 1 });

  await expect(ui.activity.getByRole("blockquote")).toHaveText("Ship it?");
  await ui.textbox("Answer").fill("yes");
  await ui.button("Send answer").click();
  await expect(ui.textbox("Answer")).toBeHidden();
  await ui.confirm("Resume", "Resume the task");
  await expect(ui.activity).toContainText("Completed");
  await expect(ui.rows("Held")).toHaveText([/until an operator resumed it/]);
  await expect(ui.button("Resume")).toBeHidden();
  expect(worker.runs).toEqual(["charge 5", "charge 7", "charge 7"]);

  await ui.open(server, "/");
  await expect(ui.region("Figures")).toBeVisible();
  await expect(page.getByRole("link", { name: /held/ })).toBeHidden();
});

test("a resume that keeps the saved results runs no step", async ({ page, ui, worker, held }) => {
  await expect(page).toHaveURL(new RegExp(held));
  await ui.button("Resume").click();
  await page.getByRole("checkbox", { name: "Keep the saved results" }).check();
  await ui.button("Resume the task").click();
  await expect(ui.activity).toContainText("Waiting for an answer");
  expect(worker.runs).toEqual(["charge 5"]);
});

test("a question is answered while the worker is down", async ({ ui, server, worker }) => {
  const { id } = await server.send("an order");
  worker.remove();
  await ui.open(server, `/tasks/${id}`);
  await ui.confirm("Signal", "Send the signal");
  await expect(ui.activity).toContainText("Waiting for the agent's worker");
  await ui.textbox("Answer").fill("yes");
  await ui.button("Send answer").click();
  await expect(ui.rows("confirm")).toHaveText([/answered/]);
  await expect(ui.textbox("Answer")).toBeHidden();
});

test("a result that came after a cancel is marked", async ({ ui, server, worker }) => {
  let finish;
  worker.steps[0].until = new Promise((resolve) => {
    finish = resolve;
  });
  const { id } = await server.send("an order", { wait: false });
  await expect.poll(() => worker.runs).toEqual(["charge 5"]);
  await ui.open(server, `/tasks/${id}`);
  await ui.confirm("Cancel", "Cancel the task");
  await expect(ui.rows("charge")).toHaveText([/interrupted/]);
  finish();
  await expect(ui.rows("charge")).toHaveText([/finished after the task had ended/]);
});

test("a task whose log cannot be read gives the cause, and can be erased", async ({
  page,
  ui,
  server,
  pageErrors,
}) => {
  await server.send("an order");
  await server.stop();
  const bytes = await readFile(server.database, "latin1");
  await writeFile(server.database, bytes.replaceAll('{"v":2,', '{"v":3,'), "latin1");
  await server.restart();

  await ui.open(server, "/tasks");
  await ui.link("A task whose log cannot be read").click();
  await expect(ui.activity).toContainText("was written by a newer version of taskhold");
  await expect(ui.button("Resume")).toBeHidden();
  await expectAccessible(page);
  // The page may hear of the erasure, and read again, before it has left.
  pageErrors.allow(/status of 404/);
  await ui.confirm("Erase", "Erase the task");
  await expect(page.getByText("No tasks yet")).toBeVisible();
});
