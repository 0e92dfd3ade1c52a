// Tests finding out why a task is stuck, and then retrying, signaling or redelivering.

import { readFile } from "node:fs/promises";
import { expect, test } from "./fixtures.js";

test("a failed task is retried, and then signaled", async ({ page, ui, travel }) => {
  const { id } = await travel.send("Lisbon");
  await ui.open(travel, `/tasks/${id}`);
  await expect(ui.rows("search hotels")).toHaveText([
    /attempt 1.*\d m?s.*503 Service Unavailable/,
    /attempt 2.*\d m?s.*closed the connection/,
    /attempt 3.*\d m?s$/,
  ]);
  await expect(ui.rows("Backoff")).toHaveText([/elapsed/, /elapsed/]);
  await ui.rows("attempt 3").getByRole("button").click();
  await expect(ui.rows("attempt 3")).toContainText('"the Harbour Hotel"');

  await ui.textbox("Answer").fill("yes");
  await ui.button("Send answer").click();
  await expect(ui.activity).toContainText("The payment service is down");
  await ui.button("3 errors").click();
  await expect(ui.rows()).toHaveText([/search hotels/, /search hotels/, /charge the card/]);

  await ui.confirm("Retry", "Retry the task");
  await expect(ui.activity).toContainText('Waiting for the signal "tickets issued"');
  await expect(ui.region("Details").getByRole("link", { name: id.slice(-8) })).toBeVisible();
  await expect(ui.rows("search hotels")).toHaveText([/carried over/]);

  await ui.button("Signal").click();
  await expect(ui.textbox("Name")).toHaveValue("tickets issued");
  await ui.textbox("Payload, as JSON").fill("{number");
  await ui.button("Send the signal").click();
  await expect(page.getByRole("dialog")).toContainText("The payload is not JSON");
  await ui.textbox("Payload, as JSON").fill('{"number": 9007199254740993}');
  await ui.button("Send the signal").click();
  await expect(ui.activity).toContainText("Completed");

  const [download] = await Promise.all([page.waitForEvent("download"), ui.button("Save").click()]);
  expect(download.suggestedFilename()).toBe("tickets.json");
  expect(await readFile(await download.path(), "utf8")).toBe('{"number":9007199254740993}');
});

test("a failed task is retried from one of its steps", async ({ ui, travel }) => {
  const { id } = await travel.send("Lisbon");
  await ui.open(travel, `/tasks/${id}`);
  await ui.textbox("Answer").fill("yes");
  await ui.button("Send answer").click();
  await expect(ui.activity).toContainText("The payment service is down");

  await ui.rows("attempt 3").getByRole("button").click();
  await ui.button("Retry from this step").click();
  await expect(ui.combobox("Start from").locator(":checked")).toContainText("search hotels");
  await ui.button("Retry the task").click();
  await expect(ui.activity).toContainText("Waiting for an answer");
  await expect(ui.rows("search hotels")).toHaveText([/attempt 1/, /attempt 2/, /attempt 3/]);
});

test.describe(() => {
  test.use({ config: 'push.allow = ["127.0.0.1"]' });

  test("the overview leads to the tasks whose webhooks fail", async ({
    page,
    ui,
    server,
    receiver,
  }) => {
    receiver.status = 500;
    await server.send("no webhook");
    await server.send("unheard", { webhook: receiver.url });
    await ui.open(server, "/");
    await page.getByRole("link", { name: /^With failing webhooks 1/ }).click();
    await expect(page.getByLabel("Webhooks")).toHaveValue("failing");
    await expect(page.locator("table.tasks tbody tr")).toHaveText([/unheard/]);
  });

  test("a webhook that had stopped is redelivered", async ({ page, ui, server, receiver }) => {
    receiver.status = 410;
    const { id } = await server.send("hello", { webhook: receiver.url });
    await ui.open(server, `/tasks/${id}`);
    await expect(ui.region("Webhooks")).toContainText("Gone");
    await expect(ui.rows("Webhook")).toHaveText([/410/]);

    receiver.status = 204;
    await ui.confirm("Redeliver", "Redeliver now");
    await expect(ui.region("Webhooks")).toContainText("Up to date");
    const events = [...receiver.accepted];
    expect(events).not.toEqual([]);

    await ui.button("Redeliver").click();
    await expect(page.getByRole("dialog")).toContainText("Nothing is waiting to go to");
    await ui.button("Send every event again").click();
    await expect.poll(() => receiver.accepted).toEqual([...events, ...events]);
  });
});
