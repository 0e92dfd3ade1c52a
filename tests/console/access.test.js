// Tests signing in, and how the page is served.

import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { expect, test } from "./fixtures.js";

const ADMIN_KEY = "admin-key-for-the-console-tests-0001";
const TENANT_KEY = "tenant-key-for-the-console-tests-001";

test.describe(() => {
  test.use({
    config: `
      server.admin_key = "${ADMIN_KEY}"
      tenants.default = { agent = "demo", keys = { web = "${TENANT_KEY}" } }`,
  });

  test("only the admin key opens the console", async ({
    page,
    context,
    ui,
    server,
    pageErrors,
  }) => {
    pageErrors.allow(/status of 401/);
    const { id } = await server.send("a private matter", { key: TENANT_KEY });
    await ui.open(server, `/tasks/${id}`);
    const signIn = async (key) => {
      await page.getByLabel("Admin key").fill(key);
      await page.keyboard.press("Enter");
    };

    for (const wrong of ["wrong", "ключ", TENANT_KEY]) {
      await page.reload();
      await signIn(wrong);
      await expect(page.getByRole("alert")).toContainText("not this server’s admin key");
    }
    await signIn(ADMIN_KEY);
    await expect(ui.region("Conversation")).toContainText("a private matter");
    await page.reload();
    await expect(ui.region("Conversation")).toContainText("a private matter");

    const kept = () => page.evaluate(() => [sessionStorage, localStorage].map(Object.values));
    expect(await kept()).toEqual([[ADMIN_KEY], []]);
    expect(await context.cookies()).toEqual([]);
    expect(page.url()).not.toContain(ADMIN_KEY);

    await ui.button("Sign out").click();
    await expect(page.getByLabel("Admin key")).toBeFocused();
    expect(await kept()).toEqual([[], []]);
  });
});

test.describe(() => {
  test.use({ config: `tenants.default = { agent = "demo", keys = { web = "${TENANT_KEY}" } }` });

  test("with no admin key, the console says what to set", async ({ request, server }) => {
    expect(await (await request.get(`${server.url}/console`)).text()).toContain("`admin_key`");
  });
});

test("the files are served with a strict policy and an ETag", async ({ request, server }) => {
  for (const path of ["/console", "/console/main.js", "/console/icon.svg"]) {
    const headers = (await request.get(server.url + path)).headers();
    expect(headers["content-security-policy"]).toMatch(
      /^default-src 'none'.*frame-ancestors 'none'/,
    );
    expect(headers["content-security-policy"]).not.toContain("unsafe");
    expect(headers["x-content-type-options"]).toBe("nosniff");

    const again = (tag) => request.get(server.url + path, { headers: { "If-None-Match": tag } });
    expect((await again(`W/${headers.etag}`)).status()).toBe(304);
    expect((await again('"older"')).status()).toBe(200);
  }
  expect((await request.get(`${server.url}/console/missing.js`)).status()).toBe(404);
});

test("the console works behind a proxy that adds a prefix", async ({ page, ui, server }) => {
  const proxy = createServer((request, response) => {
    const path = request.url.match(/^\/agents(\/.*)/)?.[1];
    if (!path) return response.writeHead(404).end();
    const { method, headers } = request;
    const onward = forward(server.url + path, { method, headers }, (reply) =>
      reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
    );
    request.pipe(onward.on("error", () => response.destroy()));
  });
  await once(proxy.listen(0, "127.0.0.1").unref(), "listening");

  await page.goto(`http://127.0.0.1:${proxy.address().port}/agents/console/#/send`);
  await ui.textbox("Message").fill("through the proxy");
  await ui.button("Send").click();
  await expect(ui.region("Artifacts")).toContainText("through the proxy");
});
