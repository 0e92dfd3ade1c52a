// Tests that text from users and agents is shown literally, whatever it contains and however long
// it is.

import { readFile } from "node:fs/promises";
import { expect, test } from "./fixtures.js";

const MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script><u>hi</u>";
const elementsOfMarkup = (page) => page.locator("main :is(img, script, u, iframe, object)");

test("markup in a message, an artifact and a step's name is text", async ({ page, ui, travel }) => {
  await ui.open(travel, "/send");
  await ui.textbox("Message").fill(MARKUP);
  await ui.button("Send").click();

  await expect(ui.region("Conversation")).toContainText(MARKUP);
  await expect(ui.region("Artifacts")).toContainText(MARKUP);
  await expect(ui.rows("search flights")).toContainText(`search flights to ${MARKUP}`);
  await expect(elementsOfMarkup(page)).toHaveCount(0);

  for (const path of ["/", "/tasks"]) {
    await ui.open(travel, path);
    await expect(ui.link(MARKUP)).toBeVisible();
    await expect(elementsOfMarkup(page)).toHaveCount(0);
  }
});

test("invisible characters neither reverse a name nor blank a link", async ({ ui, server }) => {
  const { id } = await server.send([{ text: "\u200b" }, { raw: "", filename: "a\u202efdp.exe" }]);
  await ui.open(server, "/tasks");
  await expect(ui.link("A message with no text")).toBeVisible();
  await ui.open(server, `/tasks/${id}`);
  await expect(ui.region("Artifacts")).toContainText(String.raw`a\u202efdp.exe`);
});

test("a URL is a link only if it is http, and is never fetched", async ({
  page,
  ui,
  server,
  receiver,
}) => {
  const { id } = await server.send([
    { text: MARKUP },
    { url: receiver.url, mediaType: "image/png" },
    { url: "javascript:alert(1)" },
    { url: "data:text/html,hello" },
    { raw: btoa(MARKUP), filename: "<u>page</u>.html", mediaType: "text/html" },
  ]);
  await ui.open(server, `/tasks/${id}`);

  const artifacts = ui.region("Artifacts");
  for (const text of [MARKUP, "javascript:alert(1)", "data:text/html,hello", "<u>page</u>.html"]) {
    await expect(artifacts).toContainText(text);
  }
  await expect(artifacts.getByRole("link")).toHaveText([receiver.url]);
  await expect(elementsOfMarkup(page)).toHaveCount(0);
  expect(receiver.accepted).toEqual([]);
});

test("the browser would refuse markup from the page's own code", async ({
  page,
  ui,
  server,
  pageErrors,
}) => {
  pageErrors.allow(/TrustedHTML|violated require-trusted-types-for/);
  await ui.open(server);
  const assigned = page.evaluate(() => {
    document.body.innerHTML = "<u>hi</u>";
  });
  await expect(assigned).rejects.toThrow("TrustedHTML");
  await expect.poll(() => pageErrors.seen).toContain("violated require-trusted-types-for");
});

test("parts stay apart, numbers keep their spelling, and a cut keeps an emoji whole", async ({
  page,
  ui,
  server,
}) => {
  const family = "👨‍👩‍👧";
  const parts = [{ text: "one" }, { text: "two" }, { text: `x${family.repeat(2000)}` }];
  const message = { messageId: "m", role: "ROLE_USER", parts: [...parts, { data: "NUMBER" }] };
  const sent = await page.request.post(`${server.url}/message:send`, {
    headers: { "Content-Type": "application/json" },
    data: Buffer.from(JSON.stringify({ message }).replace('"NUMBER"', "[10.0]")),
  });
  await ui.open(server, `/tasks/${(await sent.json()).task.id}`);

  const cut = new RegExp(`^x(${family})+[\\d.]+ KiB not shown(${family})+$`, "u");
  for (const name of ["Conversation", "Artifacts"]) {
    await expect(ui.region(name).locator(".text")).toHaveText(["one", "two", cut, "[ 10.0 ]"]);
  }
  await expect(page.getByRole("heading", { level: 1 })).toHaveText(new RegExp(`${family}…$`, "u"));
});

test("a huge artifact is clipped, and can be saved whole", async ({ page, ui, server }) => {
  const text = `first ${"lorem ipsum ".repeat(400_000)}last`;
  const { id } = await server.send(text);
  await ui.open(server, `/tasks/${id}`);
  const detail = await page.request.get(`${server.url}/admin/tasks/${id}`);
  expect((await detail.body()).length).toBeLessThan(50_000);

  const artifacts = ui.region("Artifacts");
  await expect(artifacts).toContainText(/first lorem.*MiB not shown.*ipsum last/);
  expect((await page.locator("main").textContent()).length).toBeLessThan(50_000);

  const saving = page.waitForEvent("download");
  await artifacts.getByRole("button", { name: "Save all of it" }).click();
  expect((await readFile(await (await saving).path(), "utf8")) === text).toBe(true);
});

test("long lists are drawn a piece at a time", async ({ page, ui, server }) => {
  const many = await server.send(Array.from({ length: 500 }, (_, n) => ({ data: { n } })));
  await ui.open(server, `/tasks/${many.id}`);
  await expect(ui.region("Artifacts").locator("pre")).toHaveCount(20);
  await ui.region("Artifacts").getByRole("button", { name: "480 parts left" }).click();
  await expect(ui.region("Artifacts").locator("pre")).toHaveCount(40);

  const long = await server.send("steps 1200 0");
  await page.setViewportSize({ width: 1280, height: 1000 });
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("Performance.enable");
  await ui.open(server, `/tasks/${long.id}`);
  await expect(ui.rows()).toHaveCount(200);
  await expect(ui.rows("#1200")).toBeInViewport();
  for (let rows = 400; rows <= 1000; rows += 200) {
    await page.getByText("Show earlier").click();
    await expect(ui.rows()).toHaveCount(rows);
  }
  // Laying the page out once for each new row would freeze it.
  const { metrics } = await devtools.send("Performance.getMetrics");
  expect(metrics.find(({ name }) => name === "LayoutCount").value).toBeLessThan(1000);
  await page.getByText("Show earlier (203 rows left)").click();
  await expect(page.getByText("Show earlier (3 rows left)")).toBeVisible();
});
