// Tests managing tenants and their keys among many, and the audit log that records it.

import { expect, expectUsable, test } from "./fixtures.js";

const ADMIN_KEY = "admin-key-for-the-console-tests-0001";
const TENANTS = process.env.TASKHOLD_TEST_FULL ? 10_000 : 110;

const ids = Array.from({ length: TENANTS }, (_, n) => `t${String(n).padStart(4, "0")}`);
const tenants = ids.map((id) => `tenants.${id}.agent = "demo"`).join("\n");
const config = `server.admin_key = "${ADMIN_KEY}"\n${tenants}`;

test.use({ config, viewport: { width: 360, height: 800 } });

test.beforeEach(({ page }) =>
  page.addInitScript((key) => sessionStorage.setItem("taskhold.adminKey", key), ADMIN_KEY),
);

test("any of many tenants is found and chosen, and a reload adds one", async ({
  page,
  ui,
  server,
  pageErrors,
}) => {
  pageErrors.allow(/status of 400|net::ERR_FAILED/);
  const last = ids.at(-1);
  const listed = page.getByRole("rowheader");
  await ui.open(server);
  await ui.link("The first 100. See all").click();
  await expect(listed).toHaveText(ids.slice(0, 25));
  await ui.link("Next").click();
  await expect(listed).toHaveText(ids.slice(25, 50));
  await ui.textbox("Id starts with").fill(last.slice(0, -1));
  await page.keyboard.press("Enter");
  await expect(listed).toHaveText(ids.slice(-10));

  await server.configure(`${config}\ntenants.late.agent = "missing"`);
  await ui.button("Reload config").click();
  await ui.button("Reload the file").click();
  await expect(page.getByRole("alert")).toContainText("names no agent");
  await server.configure(`${config}\ntenants.late.agent = "demo"`);
  await ui.button("Reload the file").click();
  await expect(
    page.getByText(`${(TENANTS + 1).toLocaleString("en")} tenants in all`),
  ).toBeVisible();

  await ui.link("New message").click();
  await expect(ui.combobox("Tenant")).toHaveValue("late");
  const failing = new Promise((resolve) => page.route("**/tenants?*", resolve, { times: 1 }));
  await ui.combobox("Tenant").focus();
  await (await failing).abort();
  await ui.combobox("Tenant").fill(last.slice(0, -1));
  await expect(page.locator("#tenant-suggestions option").last()).toHaveAttribute("value", last);
  await ui.combobox("Tenant").fill(last);
  await ui.textbox("Message").fill("hello");
  await ui.button("Send").click();
  await expect(ui.link(last)).toBeVisible();
});

test("a tenant is created, given a key, edited and removed, all on record", async ({
  page,
  ui,
  server,
  pageErrors,
}) => {
  // A removed tenant's page may read again before it has left.
  pageErrors.allow(/status of (400|404)/);
  const dialog = page.getByRole("dialog");
  await ui.open(server, "/tenants");
  await ui.button("New tenant").click();
  await ui.textbox("Id").fill(ids[0]);
  await ui.button("Create the tenant").click();
  await expect(dialog).toContainText("There is already a tenant");
  await ui.textbox("Id").fill("acme");
  await ui.textbox("Other settings, as JSON").fill('{"limits": {"max_running": 3}}');
  await ui.button("Create the tenant").click();

  await ui.button("New key").click();
  await ui.textbox("Caller").fill("web");
  await ui.button("Create the key").click();
  const key = await dialog.locator(".secret").textContent();
  await ui.button("Done").click();
  await expect(page.locator("body")).not.toContainText(key);
  await server.send("theirs", { tenant: "acme", key });

  await ui.button("Edit").click();
  await ui.textbox("Retention").fill("30d");
  await ui.button("Save the settings").click();
  await expect(ui.region("Settings")).toContainText(/30d.*"max_running": 3/s);
  await expectUsable(page);

  await ui.link("Send a message").click();
  await ui.combobox("Caller").fill("web");
  await ui.textbox("Message").fill("ours");
  await ui.button("Send").click();
  await expect(ui.activity).toBeVisible();
  await ui.open(server, "/tasks?tenant=acme&caller=web");
  await expect(ui.titles).toHaveText(["ours", "theirs"]);

  await ui.open(server, "/tenants/acme");
  await page.getByRole("button", { name: /^Revoke / }).click();
  await ui.button("Revoke the key").click();
  await expect(ui.region("Keys")).toContainText("no keys");
  await expect(server.send("late", { tenant: "acme", key })).rejects.toThrow("401");

  await ui.button("Remove").click();
  await ui.button("Remove the tenant").click();
  await expect(dialog).toContainText("still has tasks");
  await ui.button("Go back").click();
  await ui.button("Erase tasks").click();
  await ui.button("Erase the tasks").click();
  await expect(dialog.getByRole("alert")).toContainText("Type “acme”");
  await dialog.getByRole("textbox").fill("acme");
  await ui.button("Erase the tasks").click();
  await ui.confirm("Remove", "Remove the tenant");

  await ui.open(server, "/audit?tenant=acme");
  await expect(page.locator("tbody tr")).toHaveText([
    /^Remove a tenantDone/,
    /^Erase a tenant’s taskserased=2Done/,
    /^Remove a tenantRefused/,
    /^Revoke a key/,
    /^Send a message/,
    /^Save a tenant/,
    /^Create a key.*caller=web/,
    /^Save a tenant/,
  ]);
  await expectUsable(page);
});
