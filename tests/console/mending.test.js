// Tests that a command does what its dialog says, once, even if its reply is lost or comes late.

import { test as base, expect } from "./fixtures.js";
import { CRASH } from "./worker.js";

const test = base.extend({
  config: ({ worker }, use) => use(`push.allow = ["127.0.0.1"]\n${worker.config}`),
});

/** Lets the next request to this route reach the server, and drops the reply. */
const loseReply = (page, route) =>
  page.route(`**/${route}`, (it) => it.fetch().then(() => it.abort()), { times: 1 });

/** Resolves to the next such request, which waits until the test lets it go on. */
const holdRequest = (page, route, method) =>
  new Promise((resolve) =>
    page.route(`**/${route}`, (it) =>
      it.request().method() === method ? resolve(it) : it.fallback(),
    ),
  );

const command = (page, server, path, data = {}) =>
  page.request.post(`${server.url}/admin/tasks/${path}`, { data });

test("a retry warns of what it repeats, keeps the webhooks, and stays on record", async ({
  page,
  ui,
  server,
  worker,
  receiver,
}) => {
  const payments = [
    CRASH,
    { error: { kind: "internal", message: "KeyError: 'card'" } },
    { value: 1 },
  ];
  worker.script = (_, call) =>
    `Paid ${call("pay", { step: { at_most_once: true } }, () => payments.shift())}`;
  const { id } = await server.send("buy", { webhook: receiver.url });
  await page.request.post(`${server.url}/tasks/${id}/pushNotificationConfigs`, {
    data: { id: "billing", url: `${receiver.url}/billing` },
  });
  const dialog = page.getByRole("dialog");
  const openOriginal = () => ui.open(server, `/tasks/${id}`);

  await openOriginal();
  await expect(ui.region("Webhooks").locator("code")).toContainText(["billing"]);
  await ui.button("Retry").click();
  await expect(dialog).toContainText("“pay” must run at most once, and its outcome is unknown");
  await ui.button("Retry the task").click();
  await expect(ui.activity).toContainText(`Failed: KeyError: 'card' (in the step "pay")`);

  await openOriginal();
  await expect(ui.activity).toContainText(/Retried as ….*Failed/);
  await ui.confirm("Retry", "Retry it again");
  await expect(ui.activity).toContainText("Paid 1");
  await expect(ui.region("Webhooks").locator(".badge")).toHaveText(["Up to date", "Up to date"]);
  const retry = page.url().split("/").at(-1);
  const lastEvents = receiver.accepted.filter((it) => it.startsWith(retry) && it.endsWith("_3"));
  expect(lastEvents).toHaveLength(2);

  await openOriginal();
  await page.request.delete(`${server.url}/admin/tasks/${retry}`);
  await expect(ui.activity).toContainText(new RegExp(`Retried as …${retry.slice(-8)}.*Erased`));
  await ui.button("Retry").click();
  await expect(dialog).toContainText("has been erased. Another retry may do the same work");
  expect(await (await command(page, server, `${id}/retry`)).text()).toContain("has been erased");
});

test("a signal goes once, as typed, to the wait that was on screen", async ({
  page,
  ui,
  server,
  worker,
  pageErrors,
}) => {
  pageErrors.allow(/net::ERR_FAILED|status of 400/);
  worker.script = (_, call) => `${[1, 2, 3].map(() => call("payment", { wait_for: {} }))}`;
  const { id } = await server.send("buy", { wait: false });
  const [dialog, send] = [page.getByRole("dialog"), ui.button("Send the signal")];
  const waits = ui.rows(/waiting for the signal|signaled/);
  await ui.open(server, `/tasks/${id}`);
  await expect(waits).toHaveCount(1);

  await ui.button("Signal").click();
  await ui.textbox("Name").fill("paymnet");
  await send.click();
  await expect(dialog).toContainText("Nothing waits for the signal “paymnet”");
  await ui.textbox("Name").fill("payment ");
  await ui.textbox("Payload, as JSON").fill("1e400");
  await send.click();
  await expect(dialog).toContainText("number out of range");

  await ui.textbox("Payload, as JSON").fill("[\n10.0]");
  await loseReply(page, "signal");
  await send.click();
  await expect(dialog).toContainText("cannot be reached");
  await expect(page.locator(".timeline .wait")).toHaveCount(2);
  await send.click();
  await expect(dialog).toBeHidden();
  await expect(waits).toHaveText([/signaled/, /waiting/]);
  expect(worker.lastRequest).toContain("[ 10.0]");

  await ui.button("Signal").click();
  await command(page, server, `${id}/signal`, { name: "payment" });
  await send.click();
  await expect(dialog).toContainText("Nothing waits for this signal");
  await command(page, server, `${id}/cancel`);
  await send.click();
  await expect(dialog).toContainText("The task is canceled and takes no signals");
});

test("a slow or failing command is shown, and leaves the next page alone", async ({
  page,
  ui,
  server,
  worker,
  pageErrors,
}) => {
  pageErrors.allow(/net::ERR_FAILED|status of 404/);
  const [other, erased] = [await server.send("other"), await server.send("erased")];
  worker.onCancel = () => ({ fail: { kind: "internal", message: "no refund" } });

  await ui.open(server, `/tasks/${other.id}`);
  await ui.open(server, `/tasks/${erased.id}`);
  await expect(page.getByRole("heading", { name: "erased" })).toBeVisible();
  const erasing = holdRequest(page, erased.id, "DELETE");
  await ui.button("Erase").click();
  await ui.button("Erase the task").click();
  await expect(page.getByRole("dialog")).toContainText("Erasing");
  await expect(ui.button("Go back")).toBeHidden();
  await page.goBack();
  await ui.textbox("Answer").fill("half");
  const ended = page.waitForEvent("requestfinished", (it) => it.method() === "DELETE");
  await (await erasing).continue();
  await ended;
  await expect(ui.textbox("Answer")).toHaveValue("half");

  const held = holdRequest(page, "cancel", "POST");
  await ui.button("Cancel").click();
  await ui.button("Cancel the task").click();
  await page.keyboard.press("Escape");
  await (await held).abort();
  await expect(page.getByRole("dialog")).toContainText("cannot be reached");

  await page.unrouteAll();
  await ui.button("Cancel the task").click();
  await expect(ui.activity).toContainText("Canceled. Its cancel hook failed: no refund");
  await expect(ui.rows("Cancel hook")).toContainText("no refund");
  await expect(page.locator("main")).toBeFocused();
  await expect(ui.textbox("Unsent draft")).toHaveValue("half");
});

test("a long exchange shows its newest messages, and an answer counts once", async ({
  page,
  ui,
  server,
  worker,
  pageErrors,
}) => {
  pageErrors.allow(/net::ERR_FAILED/);
  worker.script = (_, call) => {
    for (let n = 1; n <= 12; n++) call("q", { ask: { message: { parts: [{ text: `Q${n}` }] } } });
    call("nap", { sleep: { seconds: 7200 } });
  };
  const { id } = await server.send("quiz");
  for (let n = 1; n < 12; n++) {
    const message = { messageId: `${n}`, taskId: id, role: "ROLE_USER", parts: [{ text: "A" }] };
    await page.request.post(`${server.url}/message:send`, { data: { message } });
  }
  await ui.open(server, `/tasks/${id}`);
  const said = ui.region("Conversation").locator(".bubble");
  await expect(said.last()).toHaveText("Q12");
  await ui.button("Show earlier (4 messages left)").click();
  await expect(said.first()).toHaveText("quiz");

  await ui.textbox("Answer").fill("  ");
  await ui.button("Send answer").click();
  await expect(ui.activity.getByRole("alert")).toHaveText("Type something to send.");
  await ui.textbox("Answer").fill("last");
  await loseReply(page, "answer");
  await ui.button("Send answer").click();
  await expect(ui.activity).toContainText(/Sleeping on the timer "nap" until \d+ \w+ \d{4}/);
  await expect(ui.activity.locator("[role=alert], textarea")).toHaveCount(0);
  await expect(ui.region("Details")).toContainText(/Duein (2 h|1 h 5\d min)/);
});

base.describe(() => {
  base.use({ config: 'push.allow = ["127.0.0.1"]', viewport: { width: 360, height: 800 } });

  base(
    "a stream opens at its end, and skipped events are a warning",
    async ({ page, ui, server, receiver }) => {
      const { id } = await server.send("stream 100000 10", { wait: false, webhook: receiver.url });
      // Events are skipped only after a day of failures, which no test can wait for.
      await page.route(`**/admin/tasks/${id}`, async (route) => {
        const json = await (await page.request.get(route.request().url())).json();
        Object.assign(json.webhooks[0], { pending: 0, skipped: 7 });
        await route.fulfill({ json });
      });
      await expect.poll(() => receiver.accepted.length).toBeGreaterThan(40);
      await ui.open(server, `/tasks/${id}`);
      const output = ui.region("Artifacts").locator(".text");
      expect(await output.evaluate((box) => box.scrollTop)).toBeGreaterThan(0);
      await expect(ui.region("Webhooks")).toContainText(
        /Events skipped.*7 events never reached it/,
      );
      await expect(page.locator(".axis-range span:visible")).toHaveCount(1);
      await page.unrouteAll({ behavior: "ignoreErrors" });
      await command(page, server, `${id}/cancel`);
    },
  );
});
