import { once } from "node:events";
import { rmSync } from "node:fs";
import { createServer } from "node:http";
import { expect, inspect, test } from "./chela";
import { modelKey } from "./model";

test.use({ configured: false });

const botToken = "4242:stand-in-bot-secret";

/** The part of the Bot API that a private chat needs. It keeps an update until a later offset confirms it. */
async function startTelegram() {
  const bot = { sent: [], updates: [], url: "" };
  let last = 0;
  const server = createServer(async (request, response) => {
    const [, token, method] = /^\/bot(.*)\/(\w+)$/.exec(request.url);
    if (token !== botToken) return response.writeHead(401).end(JSON.stringify({ ok: false, error_code: 401, description: "Unauthorized" }));
    const params = JSON.parse(Buffer.concat(await request.toArray()).toString());
    let result = true;
    if (method === "getMe") result = { id: 4242, is_bot: true, first_name: "Chela", username: "my_chela_bot" };
    if (method === "sendMessage") result = { message_id: bot.sent.push(params.text) };
    if (method === "getUpdates") {
      bot.updates = bot.updates.filter((update) => update.update_id >= params.offset);
      if (params.timeout && bot.updates.length === 0) await new Promise((resolve) => setTimeout(resolve, 200));
      result = bot.updates;
    }
    response.end(JSON.stringify({ ok: true, result }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  bot.url = `http://127.0.0.1:${server.address().port}`;
  bot.close = () => server.close().closeAllConnections();
  bot.write = (text, from = { id: 1001, first_name: "Owner", username: "the_owner" }) => {
    bot.updates.push({
      update_id: ++last,
      message: { message_id: last, date: Math.round(Date.now() / 1000), from, chat: { id: from.id, type: "private" }, text },
    });
  };
  return bot;
}

test("three steps lead from an empty home to a first answer, here and in Telegram", async ({ page, chela }) => {
  const bot = await startTelegram();
  await expect(page.getByLabel("Provider")).toBeVisible();
  await inspect(page, "welcome");
  await page.getByLabel("Provider").selectOption("openai-compatible");
  await page.getByLabel("Server address").fill(chela.model.url);
  await page.getByLabel("API key", { exact: true }).fill(modelKey);
  await expect(page.getByRole("combobox", { name: "Model", exact: true })).toHaveValue("stand-in");
  await page.getByRole("combobox", { name: "Model", exact: true }).fill("stand-in-2");
  await page.getByLabel("API key", { exact: true }).fill("sk-wrong-0123456789");
  await page.getByRole("button", { name: "Test and continue" }).click();
  await expect(page.getByRole("alert")).toContainText("Incorrect API key");
  expect(chela.read("chela.toml")).not.toContain("models");
  await inspect(page, "welcome-refused");
  await page.getByLabel("API key", { exact: true }).fill(modelKey);
  await page.getByRole("button", { name: "Test and continue" }).click();

  await page.getByRole("button", { name: "Thorough" }).click();
  await inspect(page, "welcome-persona");
  await page.getByRole("button", { name: "Continue", exact: true }).click();

  await page.getByText("More choices").click();
  await page.getByRole("textbox", { name: "API server" }).fill(bot.url);
  await page.getByLabel("Bot token").fill("4242:wrong");
  await page.getByRole("button", { name: "Test and connect" }).click();
  await expect(page.getByRole("alert")).toContainText("Unauthorized");
  await inspect(page, "welcome-telegram");
  await page.getByLabel("Bot token").fill(botToken);
  await page.getByRole("button", { name: "Test and connect" }).click();
  await expect(page.getByText("@my_chela_bot works.")).toBeVisible();
  const code = await page.getByText(/^!link /).textContent();
  await inspect(page, "welcome-link");
  bot.write(code);
  await page.getByRole("button", { name: "Done" }).click();

  await expect(page.locator(".thread")).toContainText(/You said: .*Who are you/);
  expect(JSON.stringify(chela.model.requests[0].messages[0])).toContain("careful researcher");
  bot.write("from my phone");
  await expect.poll(() => bot.sent.at(-1)).toMatch(/You said: .*from my phone/);
  for (const secret of [modelKey, botToken]) {
    expect(chela.read(".env")).toContain(secret);
    expect(chela.read("chela.toml") + chela.log).not.toContain(secret);
  }

  bot.write("hello", { id: 2002, first_name: "Visitor" });
  await expect.poll(() => chela.api("GET", "/api/pairings")).toHaveLength(1);
  const visitor = await chela.api("POST", `/api/pairings/${(await chela.api("GET", "/api/pairings"))[0].code}`, {});
  const role = async () => (await chela.api("GET", "/api/people")).find(({ id }) => id === visitor.id)?.role;
  await page.goto(`${chela.url}/#/settings/people`);
  await page.getByLabel("Role of Visitor").selectOption("member");
  await expect.poll(role).toBe("member");
  await inspect(page, "settings-people");
  await page.getByRole("button", { name: "Remove" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Remove" }).click();
  await expect.poll(role).toBe(undefined);

  await page.getByRole("link", { name: "Chat apps" }).click();
  const running = async () => (await chela.api("GET", "/api/channels")).filter((channel) => channel.running).map(({ name }) => name);
  await expect(page.getByRole("list", { name: "Bots" })).toContainText("connected");
  await inspect(page, "settings-chat-apps");
  await page.getByRole("button", { name: "Unlink" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Unlink" }).click();
  await expect(page.getByRole("list", { name: "Your linked accounts" })).toContainText("None yet");
  await page.getByRole("button", { name: "Link an account" }).click();
  bot.write(await page.getByText(/^!link /).textContent());
  await page.getByRole("button", { name: "Done" }).click();
  await page.getByRole("button", { name: "Pause" }).click();
  await expect.poll(running).toEqual([]);

  await page.getByRole("button", { name: "Add a bot" }).click();
  await page.getByText("More choices").click();
  await page.getByRole("textbox", { name: "API server" }).fill(bot.url);
  await page.getByLabel("Bot token").fill(botToken);
  await inspect(page, "settings-add-bot");
  await page.getByRole("button", { name: "Test and connect" }).click();
  await page.getByRole("button", { name: "Skip" }).click();
  await expect.poll(running).toEqual(["telegram-2"]);
  await page.getByRole("listitem").filter({ hasText: "telegram-2" }).getByRole("button", { name: "Remove" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Remove" }).click();
  await expect.poll(running).toEqual([]);

  chela.write("chela.toml", chela.read("chela.toml").replace("paused = true", ""));
  await expect.poll(running, { timeout: 60_000 }).toEqual(["telegram"]);
  bot.close();
});

test("a model that was only detected is offered once", async ({ page, chela }) => {
  await expect.poll(async () => (await chela.api("GET", "/api/preferences")).welcomed).toBe("yes");
  chela.write(".env", `OPENAI_BASE_URL=${chela.model.url}\nOPENAI_API_KEY=${modelKey}\n`);
  await page.goto(chela.url);
  await page.waitForURL(/#\/chat/);

  await chela.kill();
  for (const name of ["chela.db", "chela.db-wal", "chela.db-shm"]) rmSync(`${chela.home}/${name}`, { force: true });
  await page.goto("about:blank");
  await chela.start();
  await page.goto(chela.link);
  await expect(page.getByLabel("Provider")).toHaveValue("openai");
  await expect(page.getByRole("combobox", { name: "Model", exact: true })).toHaveValue("stand-in");
  await inspect(page, "welcome-found");
  await page.getByRole("button", { name: "Test and continue" }).click();
  await page.getByRole("button", { name: "Continue", exact: true }).click();
  await page.getByRole("button", { name: "Skip" }).click();
  await expect(page.locator(".thread")).toContainText("You said:");
  expect(chela.read("chela.toml")).toMatch(/api_key = "\$\{OPENAI_API_KEY\}"/);
});
