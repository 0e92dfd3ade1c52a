// Tests how the console follows the server, and what it keeps when the server or the page goes away.

import { expect, test } from "./fixtures.js";
import { startPostgres, startTaskhold } from "./servers.js";

test("a frozen server is noticed, and a send to it times out", async ({ page, ui, server }) => {
  await page.clock.install();
  await ui.open(server, "/tasks");
  await expect(page.getByText("No tasks yet")).toBeVisible();
  await expect(page.getByText("Live", { exact: true })).toBeVisible();
  server.kill("SIGSTOP");
  await expect(async () => {
    await page.clock.runFor(5000);
    await expect(page.getByRole("alert")).toContainText("not answering", { timeout: 100 });
  }).toPass({ intervals: [0] });
  await expect(page.getByText("Live", { exact: true })).toBeHidden();
  server.kill("SIGCONT");

  await ui.link("New message").click();
  await ui.textbox("Message").fill("once");
  server.kill("SIGSTOP");
  await ui.button("Send").click();
  await page.clock.runFor(15_000);
  await expect(page.locator("form").getByRole("alert")).toContainText("did not answer in time");
  server.kill("SIGCONT");
  await ui.button("Send").click();
  await expect(ui.activity).toContainText("Completed");
  await ui.open(server, "/tasks");
  await expect(ui.titles).toHaveText(["once"]);
});

test.describe(() => {
  const config = (key, tenants) =>
    `server.admin_key = "${key}"\n${tenants.map((id) => `tenants.${id}.agent = "demo"`).join("\n")}`;
  const [FIRST_KEY, SECOND_KEY] = [1, 2].map((n) => `admin-key-for-the-console-tests-000${n}`);
  test.use({ config: config(FIRST_KEY, ["default", "acme"]) });

  test("a draft and its tenant outlast an example, Back, a restart and a sign-in", async ({
    page,
    ui,
    server,
    pageErrors,
  }) => {
    pageErrors.allow(/net::ERR_|status of (401|404|503)/);
    const signIn = (key) =>
      page
        .getByLabel("Admin key")
        .fill(key)
        .then(() => ui.button("Sign in").click());
    await ui.open(server, "/send");
    await signIn(FIRST_KEY);
    await ui.combobox("Tenant").fill("acme");
    await ui.textbox("Message").fill("my words");
    await ui.region("Examples").getByRole("button", { name: /^ask/ }).click();
    await ui.link("Tasks").click();
    await page.goBack();
    await expect(ui.textbox("Message")).toHaveValue("my words\nask");

    await server.stop();
    await server.restart(config(SECOND_KEY, ["default"]));
    await signIn(SECOND_KEY);
    await expect(ui.textbox("Message")).toHaveValue("my words\nask");
    await expect(ui.combobox("Tenant")).toHaveValue("acme");
    await expect(page.getByText("This node lists no tenant “acme”")).toBeVisible();
    await ui.button("Send").click();
    await expect(page.getByRole("alert")).toHaveText("This node has no such tenant");

    await ui.button("Sign out").click();
    await signIn(SECOND_KEY);
    await expect(ui.textbox("Message")).toHaveValue("");
  });
});

const onPostgres = test.extend({
  // biome-ignore lint/correctness/noEmptyPattern: Playwright reads the fixtures from this pattern
  postgres: async ({}, use) => {
    const postgres = await startPostgres();
    await use(postgres);
    await postgres.remove();
  },
  config: ({ postgres }, use) => use(postgres.config),
  otherNode: async ({ config }, use) => {
    const node = await startTaskhold(config);
    await use(node);
    await node.remove();
  },
});

onPostgres(
  "a page follows another node's work, through an outage of the database",
  async ({ page, ui, server, otherNode, postgres, pageErrors }) => {
    pageErrors.allow(/status of 503/);
    await ui.open(server, "/tasks");
    await expect(page.getByText("No tasks yet")).toBeVisible();
    const { id } = await otherNode.send("ask");
    await ui.link("ask").click();
    await expect(ui.activity).toContainText("Waiting for an answer");

    await postgres.stop();
    await expect(page.getByRole("alert")).toContainText("may be out of date");
    await postgres.start();
    const cancel = () => page.request.post(`${otherNode.url}/tasks/${id}:cancel`, { data: {} });
    await expect.poll(async () => (await cancel()).status()).toBe(200);
    await expect(ui.activity).toContainText("Canceled");
    await expect(page.getByRole("alert")).toBeHidden();

    await ui.link("Tenants").click();
    await ui.button("New tenant").click();
    await ui.textbox("Id").fill("acme");
    await page.getByLabel("Open to everyone").check();
    await ui.button("Create the tenant").click();
    await expect(() => otherNode.send("order 7731", { tenant: "acme" })).toPass();
    await ui.textbox("Search tasks").fill("7731");
    await page.keyboard.press("Enter");
    await expect(ui.titles).toHaveText(["order 7731"]);
    await ui.open(otherNode, "/audit");
    await expect(page.getByRole("rowheader")).toHaveText(["Save a tenant"]);
    // The other node stops before the page does.
    await page.close();
  },
);
