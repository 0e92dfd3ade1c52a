// Tests that searches, counts and pages lead to the right tasks, and the commands for many tasks.

import { expect, expectUsable, test } from "./fixtures.js";

const DAY = 86_400_000;

test("a period is paged by a wrong clock, and its tasks are canceled in batches", async ({
  page,
  ui,
  server,
}) => {
  const ask = (count) => Promise.all(Array.from({ length: count }, () => server.send("ask")));
  const oldest = await ask(5);
  await ask(210);
  await page.clock.setSystemTime(Date.now() + DAY);
  await ui.open(server, "/tasks?state=TASK_STATE_INPUT_REQUIRED&within=2h");
  const paging = page.getByRole("navigation", { name: "Paging" });
  await expect(ui.combobox("Changed").locator(":checked")).toHaveText("Last 2h");
  for (const range of ["1–25", "26–50"]) {
    await expect(paging).toContainText(`${range} of 215 tasks`);
    await ui.button("Older").click();
  }
  await expect(paging).toContainText("51–75 of 215 tasks");

  // Whoever is sent the address has none of this tab's history.
  const shared = page.url();
  await page.goto("about:blank");
  await page.goto(shared);
  await expect(paging).toContainText("51–75 of 215 tasks");
  await ui.button("Newer").click();
  await expect(paging).toContainText("26–50 of 215 tasks");
  await page.mouse.move(0, 0);
  for (const { id } of oldest) {
    await page.request.post(`${server.url}/tasks/${id}:cancel`, { data: {} });
  }
  await expect(paging).toContainText("26–50 of 210 tasks");
  await ui.link("Tasks").click();

  const dialog = page.getByRole("dialog");
  await ui.button("Cancel all").click();
  await expect(dialog).toContainText("Cancel 210 unfinished tasks?");
  const batch = new Promise((resolve) => page.route("**/bulk/cancel", resolve, { times: 1 }));
  await ui.button("Cancel 210 tasks").click();
  await expect(dialog.getByRole("status")).toHaveText("0 of 210");
  await ui.button("Stop").click();
  await (await batch).continue();
  await expect(dialog).toContainText("Canceled 200 of 210 tasksIt was stopped");
  await ui.button("Close").click();

  await ui.button("Cancel all").click();
  await expect(dialog).toContainText("Cancel 10 unfinished tasks?");
  await server.send("ask");
  await ui.button("Cancel 10 tasks").click();
  await expect(page.getByText("Canceled 10 tasks")).toBeVisible();
  await expect(paging).toContainText("1–1 of 1 task");

  await ui.open(server, "/tasks?within=soon");
  await expect(page.getByRole("alert")).toContainText("“soon” is not a period");
});

test("a search finds the words of any message and a short id, and is kept", async ({
  page,
  ui,
  server,
  pageErrors,
}) => {
  const order = "11111111-2222-4333-8444-555555555555";
  const { id } = await server.send(`Where is order ${order}?`);
  const asking = await server.send("ask");
  await page.request.post(`${server.url}/admin/tasks/${asking.id}/answer`, {
    data: { text: "Invoice A-7731" },
  });
  await ui.open(server);
  // The order's number is first tried as a task's id.
  pageErrors.allow(/status of 404/);
  const searches = [
    [order, [/^Where is order/]],
    ['"a-7731', ["ask"]],
    [`…${id.slice(-8)}`, [/^Where is order/]],
    ["order OR invoice", []],
    [asking.id.slice(0, 30), ["ask"]],
  ];
  for (const [words, titles] of searches) {
    await ui.textbox("Search tasks").fill(words);
    await page.keyboard.press("Enter");
    await expect(ui.textbox("Search")).toHaveValue(words);
    await expect(ui.titles).toHaveText(titles);
  }

  await ui.link("ask").click();
  await expect(ui.activity).toBeVisible();
  await ui.link("Tasks").first().click();
  await expect(ui.textbox("Search")).toHaveValue(asking.id.slice(0, 30));
});

test.describe(() => {
  test.use({ viewport: { width: 360, height: 800 } });

  test("the overview's counts outlast a restart, add up, and open what they count", async ({
    page,
    ui,
    server,
  }) => {
    for (const text of ["one", "two", "fail", "ask"]) await server.send(text);
    const { id } = await server.send("ask");
    await page.request.post(`${server.url}/tasks/${id}:cancel`, { data: {} });
    await server.stop();
    await server.restart();
    await ui.open(server, "/?range=1h");

    const figures = ui.region("Figures").getByRole("link");
    await expect(figures.locator("strong")).toHaveText(["0", "0", "1", "2", "1", "0"]);
    await expect(page.getByText("No task has finished")).toBeHidden();
    const cells = ui.region("Tenants").getByRole("row", { name: "default" }).getByRole("cell");
    await expect(cells).toHaveText(["demo", "0", "0", "1", "0", "2", "1", "1", "0", "5"]);
    const states = page.getByRole("slider", { name: "States" });
    await states.press("End");
    await expect(states).toHaveAttribute("aria-valuetext", /Working 0, Input required 1/);
    await expect(states).toContainText("Input required1");
    for (const chart of await page.getByRole("slider").all()) await expectApart(chart, "text");

    await ui.region("Latest failures").getByRole("link", { name: "fail" }).focus();
    for (let n = 0; n < 4; n++) await server.send("fail");
    await expect(ui.region("Latest failures")).toContainText("Paused");

    await figures.filter({ hasText: "Failed in 1 h" }).click();
    await expect(ui.combobox("Changed").locator(":checked")).toContainText("Since");
    await expect(ui.titles).toHaveCount(5);
    await expect(ui.button("Cancel all")).toBeHidden();
    await ui.confirm("Retry all", "Retry 5 tasks");
    await expect(page.getByText("Retried 5 tasks")).toBeVisible();
    await expect(ui.titles).toHaveCount(10);

    await ui.open(server, `/tasks/${id}`);
    await expect(ui.region("Timeline")).toBeVisible();
    await expectApart(ui.region("Timeline"), ".axis span:not(:has(span))");
  });
});

/** Checks that no two of these labels overlap. */
async function expectApart(within, selector) {
  const overlapping = await within.locator(selector).evaluateAll((labels) => {
    const boxes = labels.map((label) => {
      const range = new Range();
      range.selectNodeContents(label);
      return range.getBoundingClientRect();
    });
    const overlap = (a, b) =>
      a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    const hit = labels.filter((_, index) => boxes.some((other) => overlap(boxes[index], other)));
    return hit.map((label) => label.textContent);
  });
  expect(overlapping).toEqual([]);
}

const withWorker = test.extend({ config: ({ worker }, use) => use(worker.config) });

withWorker("all the held tasks are resumed, and no other", async ({ page, ui, server, worker }) => {
  const { id } = await server.send("an old order");
  worker.steps = [{ name: "charge", input: "7" }];
  await server.send("a new order");
  await page.request.post(`${server.url}/admin/tasks/${id}/signal`, { data: { name: "nudge" } });
  await ui.open(server, "/tasks");
  const badges = page.locator("table.tasks .badge");
  await expect(badges).toContainText(["Held"]);

  await ui.button("Resume all").click();
  await page.getByLabel("Keep the saved results").check();
  await expectUsable(page);
  await ui.button("Resume 1 task").click();
  await expect(badges).toHaveText(["Input required", "Input required"]);
  expect(worker.runs).toEqual(["charge 5", "charge 7"]);
});
