// Tests a conversation's chat, and steering a task that is working.

import { test as base, expect, expectUsable } from "./fixtures.js";

const test = base.extend({
  config: ({ worker }, use) => use(`${worker.config}\nconversation = "queue"\nsteering = true`),
});

test.use({ viewport: { width: 360, height: 800 } });

test("a chat shows its tasks and its state as text, goes on, and is erased", async ({
  page,
  ui,
  server,
  worker,
  pageErrors,
}) => {
  worker.script = ({ message }, call) => {
    const { text } = message.parts[0];
    call("set <i>last</i>", { set_state: { key: "<i>last</i>", value: text } });
    return `Noted ${text}`;
  };
  const { id } = await server.send("<b>tea</b>", { contextId: "chat" });
  await server.send("unrelated");
  await ui.open(server, `/tasks/${id}`);
  await expect(ui.rows("set <i>last</i>")).toContainText("conversation state");
  await ui.link("Open as a chat").click();
  await expect(ui.region("State").getByRole("article")).toHaveText('<i>last</i>"<b>tea</b>"');

  await ui.textbox("Next message").fill("milk");
  await page.keyboard.press("Control+Enter");
  const said = ui.region("Chat").locator(".bubble");
  await expect(said).toHaveText(["<b>tea</b>", "Noted <b>tea</b>", "milk", "Noted milk"]);
  await expect(ui.region("State")).toContainText('"milk"');
  await expect(ui.textbox("Next message")).toBeFocused();
  await expect(ui.textbox("Next message")).toHaveValue("");
  await expectUsable(page);

  // The page may hear of the erasure, and read again, before it has left.
  pageErrors.allow(/status of 404/);
  await ui.confirm("Erase conversation", "Erase the conversation");
  await expect(ui.titles).toHaveText(["unrelated"]);
});

base(
  "a chat answers a parallel conversation's question, and starts no task",
  async ({ ui, server }) => {
    const { id } = await server.send("ask");
    await ui.open(server, `/tasks/${id}/conversation`);
    await ui.textbox("Answer").fill("Ada");
    await ui.button("Send answer").click();
    await expect(ui.region("Chat").getByRole("listitem")).toHaveText([/Hello, Ada/]);
  },
);

test("a working task is steered while the next one waits its turn", async ({
  ui,
  server,
  worker,
}) => {
  worker.script = (_, call) => {
    call("go", { wait_for: {} });
    const [news] = call("messages", { messages: {} });
    return `Heard ${news.message.parts[0].text}`;
  };
  const options = { contextId: "chat", wait: false };
  const first = await server.send("first", options);
  const second = await server.send("second", options);
  await ui.open(server, `/tasks/${second.id}`);
  await expect(ui.activity).toContainText("Waiting for the earlier tasks");
  await expect(ui.link("See the earlier tasks")).toBeVisible();

  await ui.open(server, `/tasks/${first.id}`);
  await expect(ui.activity).toContainText("Waiting for the signal");
  await ui.textbox("Steering message").fill("<b>left</b>");
  await ui.button("Send message").click();
  await expect(ui.rows("Steering message <b>left</b>")).toHaveCount(1);
  await ui.confirm("Signal", "Send the signal");
  await expect(ui.activity).toContainText("Heard <b>left</b>");
  await expect(ui.textbox("Steering message")).toBeHidden();
});
