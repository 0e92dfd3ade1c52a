// Tests paging and filtering the list of tasks.

import { expect, test } from "./fixtures.js";

test.use({ config: 'tenants.default.agent = "demo"\ntenants.acme.agent = "demo"' });

const notes = (from, to) => Array.from({ length: from - to + 1 }, (_, n) => `note ${from - n}`);

test("the list is paged both ways", async ({ page, ui, server }) => {
  for (const text of notes(60, 1).reverse()) await server.send(text);
  await ui.open(server, "/tasks");
  await expect(ui.titles).toHaveText(notes(60, 36));

  await ui.button("Older").click();
  await expect(ui.titles).toHaveText(notes(35, 11));
  await ui.button("Older").click();
  await expect(ui.titles).toHaveText(notes(10, 1));
  await expect(ui.button("Older")).toBeDisabled();

  await page.reload();
  await expect(page.getByText("51–60 of 60 tasks")).toBeVisible();
  await ui.button("Newer").click();
  await expect(ui.titles).toHaveText(notes(35, 11));

  await ui.link("note 11").scrollIntoViewIfNeeded();
  const scrollPosition = await page.evaluate(() => scrollY);
  expect(scrollPosition).toBeGreaterThan(0);
  await ui.link("note 11").click();
  await expect(ui.activity).toBeVisible();
  await page.goBack();
  await expect(ui.titles).toHaveText(notes(35, 11));
  await expect.poll(() => page.evaluate(() => scrollY)).toBe(scrollPosition);

  await ui.button("Newer").click();
  await expect(ui.titles).toHaveText(notes(60, 36));
  await expect(ui.button("Newer")).toBeDisabled();
});

test("filters narrow the list, and are kept in the URL", async ({ page, ui, server }) => {
  await server.send("ours");
  await server.send("theirs", { tenant: "acme", contextId: "a&b #1" });
  await server.send("fail", { tenant: "acme" });
  await ui.open(server, "/tasks");
  await expect(ui.titles).toHaveText(["fail", "theirs", "ours"]);

  await ui.combobox("Tenant").fill("acme");
  await page.keyboard.press("Enter");
  await expect(ui.titles).toHaveText(["fail", "theirs"]);
  await ui.combobox("State").selectOption("Failed");
  await ui.combobox("Changed").selectOption("Last hour");
  await expect(ui.titles).toHaveText(["fail"]);
  await page.reload();
  await expect(ui.titles).toHaveText(["fail"]);
  await expect(ui.combobox("Tenant")).toHaveValue("acme");

  await page.goBack();
  await page.goBack();
  await expect(ui.combobox("State")).toHaveValue("");
  await ui.textbox("Context").fill("a&b #1");
  await page.keyboard.press("Enter");
  await expect(ui.titles).toHaveText(["theirs"]);

  await ui.textbox("Caller").fill("nobody");
  await page.keyboard.press("Enter");
  await expect(page.getByText("No task matches")).toBeVisible();
  await ui.button("Clear").click();
  await expect(ui.titles).toHaveCount(3);
  await expect(ui.textbox("Caller")).toHaveValue("");
});
