// Tests that the console works by keyboard, in both themes and at any width, and that live updates
// do not disturb the user.

import AxeBuilder from "@axe-core/playwright";
import { expect, test } from "./fixtures.js";

/** Presses Tab until `target` has the focus, and checks that the focus is visible. */
async function tabTo(page, target) {
  await target.waitFor();
  for (let presses = 0; presses < 40; presses++) {
    if (await target.evaluate((element) => element === document.activeElement)) break;
    await page.keyboard.press("Tab");
  }
  await expect(target).toBeFocused();
  await expect(target).toHaveCSS("outline-style", "solid");
}

test("a task is sent, answered, found and erased by keyboard", async ({
  page,
  ui,
  server,
  pageErrors,
}) => {
  const { keyboard } = page;
  const other = await server.send("another task");
  await ui.open(server);
  await tabTo(page, ui.link("New message"));
  await keyboard.press("Enter");
  await expect(ui.textbox("Message")).toBeFocused();
  await keyboard.type("ask");
  await keyboard.press("Control+Enter");

  await tabTo(page, ui.textbox("Answer"));
  await keyboard.type("Ada/Grace");
  await keyboard.press("Control+Enter");
  await expect(ui.region("Artifacts")).toContainText("Hello, Ada/Grace");

  await keyboard.press("/");
  await keyboard.type(other.id);
  await keyboard.press("Enter");
  await expect(page.getByRole("heading", { name: "another task" })).toBeVisible();

  // The page may hear of the erasure, and read again, before it has left.
  pageErrors.allow(/status of 404/);
  await tabTo(page, ui.button("Erase"));
  await keyboard.press("Enter");
  await expect(ui.button("Go back")).toBeFocused();
  await keyboard.press("Escape");
  await expect(ui.button("Erase")).toBeFocused();
  await keyboard.press("Enter");
  await tabTo(page, ui.button("Erase the task"));
  await keyboard.press("Enter");
  await expect(ui.titles).toHaveText(["ask"]);
});

test("a running task keeps the selection, the scroll and open rows", async ({
  page,
  ui,
  server,
}) => {
  const { id } = await server.send("steps 100000 100", { wait: false });
  await ui.open(server, `/tasks/${id}`);
  await expect(ui.rows()).not.toHaveCount(0);
  const grown = async (by) =>
    ui
      .rows()
      .nth((await ui.rows().count()) + by)
      .waitFor();
  await grown(25);

  const row = ui.rows("draw a token").first();
  await row.getByRole("button").click();
  const scrolled = () => page.locator(".timeline").evaluate((box) => box.scrollTop);
  const scrollPosition = await scrolled();
  await ui
    .region("Artifacts")
    .locator(".text")
    .evaluate(({ firstChild }) => {
      getSelection().setBaseAndExtent(firstChild, 2, firstChild, 18);
    });
  await grown(5);

  await expect(row.getByRole("button")).toBeFocused();
  await expect(row).toContainText("Result");
  expect(await scrolled()).toBe(scrollPosition);
  expect(await page.evaluate(() => String(getSelection()))).toMatch(/^[0-9a-f]{16}$/);
});

test("a list that changes keeps the focus and half-typed text", async ({ page, ui, server }) => {
  const asking = await server.send("ask");
  await server.send("newer");
  await ui.open(server, "/tasks");
  await ui.link("ask").focus();
  await page.request.post(`${server.url}/tasks/${asking.id}:cancel`, { data: {} });
  await expect(ui.titles).toHaveText(["ask", "newer"]);
  await expect(ui.link("ask")).toBeFocused();

  for (let n = 0; n < 25; n++) await server.send("one of a crowd");
  await expect(page.getByText("Paused while you use the list")).toBeVisible();
  await expect(ui.link("ask")).toBeFocused();

  await ui.textbox("Caller").pressSequentially("half");
  await server.send("newest");
  await expect(ui.titles.first()).toHaveText("newest");
  await expect(ui.textbox("Caller")).toBeFocused();
  await expect(ui.textbox("Caller")).toHaveValue("half");
});

test("the theme follows the system until another is chosen", async ({ page, ui, server }) => {
  const root = page.locator("html");
  await ui.open(server);
  await expect(root).toHaveCSS("color-scheme", "light");
  await page.emulateMedia({ colorScheme: "dark" });
  await expect(root).toHaveCSS("color-scheme", "dark");
  await ui.button("Use the light theme").click();
  await page.reload();
  await expect(root).toHaveCSS("color-scheme", "light");
});

for (const [colorScheme, width] of [
  ["light", 1280],
  ["dark", 360],
]) {
  test.describe(() => {
    // The accessibility checker injects a script, which the page's policy would block.
    test.use({ colorScheme, viewport: { width, height: 800 }, bypassCSP: true });

    test(`each page is accessible in ${colorScheme} at ${width} px`, async ({
      page,
      ui,
      travel,
      receiver,
    }) => {
      receiver.status = 503;
      const { id } = await travel.send("Llanfairpwll".repeat(12), { webhook: receiver.url });
      const pages = {
        "/": ui.region("Tenants"),
        "/tasks": ui.button("Older"),
        "/send": ui.region("Examples"),
        [`/tasks/${id}`]: ui.region("Webhooks"),
      };
      for (const [path, landmark] of Object.entries(pages)) {
        await ui.open(travel, path);
        await landmark.waitFor();
        const { violations } = await new AxeBuilder({ page }).analyze();
        const found = violations.flatMap(({ id, nodes }) => nodes.map((n) => `${id}: ${n.html}`));
        expect.soft(found, path).toEqual([]);
        const used = await page.evaluate(() => document.documentElement.scrollWidth);
        expect.soft(used, path).toBeLessThanOrEqual(width);
      }
    });
  });
}
