// Tests starting a task, watching it and ending it.

import { expect, test } from "./fixtures.js";

test("a message is sent, streams, and is canceled", async ({ page, ui, server }) => {
  await ui.open(server);
  await ui.link("Send a message").click();
  await ui.textbox("Message").fill("stream 100000 100");
  await ui.button("Send").click();

  await expect(ui.activity).toContainText('Running the step "stream"');
  const output = ui.region("Artifacts").locator(".text");
  await expect(output).toContainText("0".repeat(19));
  const chunks = (await output.textContent()).trim().split("\n").length;
  await expect(output).toContainText(String(chunks + 3).padStart(19, "0"));

  await ui.confirm("Cancel", "Go back");
  await expect(ui.activity).toContainText("Running");
  await ui.confirm("Cancel", "Cancel the task");
  await expect(ui.activity).toContainText("Canceled");
  await expect(ui.rows("stream")).toContainText("interrupted");
  await expect(ui.button("Cancel")).toBeHidden();
  await expect(page).toHaveTitle(/^Task /);
});

test("an example is sent, and its question is answered", async ({ ui, server }) => {
  await ui.open(server, "/send");
  await ui.region("Examples").getByRole("button", { name: /^ask/ }).click();
  await ui.button("Send").click();

  await expect(ui.activity).toContainText("What is your name?");
  await ui.textbox("Answer").fill("Ada");
  await ui.button("Send answer").click();

  await expect(ui.activity).toContainText("Completed");
  await expect(ui.region("Artifacts")).toContainText("Hello, Ada");
  const said = ui.region("Conversation").locator(".bubble");
  await expect(said).toHaveText(["ask", "What is your name?", "Ada"]);
  await expect(ui.rows("answered")).toHaveCount(1);
});

test("a direct reply is shown in place of a task", async ({ ui, server }) => {
  await ui.open(server, "/send");
  await ui.textbox("Message").fill("reply");
  await ui.button("Send").click();
  await expect(ui.region("Reply")).toContainText("This is a direct reply.");
});

test("a follow-up joins the task's conversation", async ({ ui, server }) => {
  const first = await server.send("first", { contextId: "chat" });
  await server.send("unrelated");
  await ui.open(server, `/tasks/${first.id}`);
  await ui.link("Follow up").click();
  await ui.textbox("Message").fill("second");
  await ui.button("Send").click();
  await ui.link("chat").click();
  await expect(ui.titles).toHaveText(["second", "first"]);
});

test("an erased task is gone", async ({ page, ui, server, pageErrors }) => {
  pageErrors.allow(/status of 404/);
  const { id } = await server.send("ask");
  await ui.open(server, `/tasks/${id}`);
  await ui.confirm("Erase", "Erase the task");
  await expect(page.getByText("No tasks yet")).toBeVisible();

  await ui.open(server, `/tasks/${id}`);
  await expect(page.getByText("No such task")).toBeVisible();
});

test("a page warns while its server is down, and then recovers", async ({
  page,
  ui,
  server,
  pageErrors,
}) => {
  pageErrors.allow(/net::ERR_|status of 503/);
  const { id } = await server.send("ask");
  await ui.open(server, `/tasks/${id}`);
  await ui.textbox("Answer").fill("Ada");

  await server.stop();
  await expect(page.getByText("may be out of date")).toBeVisible();
  await ui.button("Send answer").click();
  await expect(ui.activity.getByRole("alert")).toHaveText("The server cannot be reached.");

  await server.restart();
  await expect(page.getByText("may be out of date")).toBeHidden();
  await ui.button("Send answer").click();
  await expect(ui.region("Artifacts")).toContainText("Hello, Ada");
});
