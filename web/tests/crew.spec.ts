import { expect, inspect, say, test } from "./chela";

const button = (scope, name) => scope.getByRole("button", { name, exact: true });

test("agents are made, moved, watched at work, paused and removed", async ({ page, chela }) => {
  const member = (name) => page.locator(".member").filter({ has: page.getByText(name, { exact: true }) });
  await page.goto(`${chela.url}/#/work/crew`);
  await expect(member("main")).toContainText("Idle");
  await inspect(page, "crew-alone");
  await button(page, "New agent").click();
  await page.getByLabel("Name").fill("scout");
  await page.getByLabel("Start from").selectOption("researcher");
  await expect(page.getByLabel("Persona")).toHaveValue(/You are a researcher/);
  await page.getByLabel("Dollars a day").fill("2");
  await inspect(page, "crew-new");
  await button(page, "Save").click();
  await expect(member("scout")).toBeVisible();
  expect(await chela.api("GET", "/api/agents/scout")).toMatchObject({ reports_to: "main", day_usd: 2, tools: expect.arrayContaining(["web"]) });
  await chela.run("agent", "create", "desk", "-t", "restaurant");
  await expect(member("desk")).toBeVisible();

  await member("main").getByRole("button").click();
  await page.getByRole("combobox", { name: "Reports to" }).selectOption("scout");
  await button(page, "Save").click();
  await expect(page.getByRole("alert")).toContainText("main → scout → main");
  await button(page, "Cancel").click();

  const from = await member("scout").boundingBox();
  await page.mouse.move(from.x + 30, from.y + 30);
  await page.mouse.down();
  await page.mouse.move(from.x + 130, from.y + 60, { steps: 3 });
  await page.mouse.up();
  await member("scout").getByRole("button").press("ArrowRight");
  await page.reload();
  await expect.poll(async () => (await member("scout").boundingBox())?.x).toBe(from.x + 120);

  const { promise: hold, resolve } = Promise.withResolvers();
  chela.model.script.push({ call: ["delegate", { tasks: [{ task: "Find the ferry times", agent: "scout" }] }] }, { text: "At nine.", hold });
  const { id } = await chela.api("POST", "/api/conversations", {});
  await chela.api("POST", `/api/conversations/${id}/messages`, { text: "When is the ferry?" });
  await expect(member("scout").getByRole("link")).toHaveText("Find the ferry times");
  for (const scene of ["plain", "cosmos", "city"]) {
    await page.getByLabel("Scene").selectOption(scene);
    await inspect(page, `crew-${scene}`);
  }
  resolve();
  await expect(member("scout")).toContainText("Idle");

  await member("scout").getByRole("button").click();
  await button(page, "Pause").click();
  await expect(member("scout")).toContainText("Paused");
  await button(page, "Remove").click();
  await button(page.getByRole("dialog", { name: "Remove" }), "Remove").click();
  await expect(member("scout")).toHaveCount(0);
  expect(await chela.run("agent")).not.toContain("scout");
});

test("a goal is set, shown as a graph and stopped", async ({ page, chela }) => {
  await page.goto(`${chela.url}/#/work/plans`);
  await expect(page.getByText("No plans yet")).toBeVisible();
  await inspect(page, "plans-empty");
  const steps = [
    { id: "prices", task: "Find the prices of three heat pumps" },
    { id: "reviews", task: "Read <b>their</b> reviews" },
    { id: "sheet", task: "Put them in a spreadsheet", after: ["prices", "reviews"] },
  ];
  chela.model.script.push(JSON.stringify({ steps }), "Found **three**.", "Found **three**.", { hold: new Promise(() => {}) });
  await button(page, "New goal").click();
  await page.getByLabel("What should be achieved?").fill("Choose a heat pump");
  await page.getByLabel("in dollars").fill("2");
  await button(page, "Save").click();
  await expect(page.getByRole("button", { name: /^sheet/ })).toContainText("Working");
  await expect(page.getByText("of $2.00")).toBeVisible();
  await inspect(page, "plan");
  await page.getByRole("button", { name: /^reviews/ }).click();
  await expect(page.getByRole("dialog")).toContainText("Read <b>their</b> reviewsFound three.");
  await inspect(page, "plan-step");
  await button(page, "Close").click();
  await button(page, "Stop").click();
  await button(page.getByRole("dialog"), "Stop").click();
  await expect(page.getByRole("button", { name: /^sheet/ })).toContainText("Stopped");
  expect(await chela.run("goal")).toContain("stopped");
  await chela.api("PATCH", "/api/preferences", { language: "ja" });
  await page.goto(`${chela.url}/#/work/plans`);
  await page.reload();
  await expect(page.getByText("4 ステップ中 3 完了")).toBeVisible();
  await inspect(page, "plans-ja");
});

test("a fork's branches ask in the chat, and are shown side by side", async ({ page, chela }) => {
  chela.write("chela.toml", `${chela.read("chela.toml")}\n[agents.main]\nmode = "ask"\n`);
  const tasks = [
    { id: "warm", task: "Write a warm greeting" },
    { id: "brief", task: "Write a brief greeting" },
  ];
  const write = (content) => ({ call: ["write_file", { path: "greeting.txt", content }] });
  const { script } = chela.model;
  script.push({ call: ["delegate", { compete: true, criteria: "Friendly", tasks }] });
  script.push(write("Hello, friend\n"), write("Hi\n"), "Written.", "Written.", "WINNER: warm\nIt is friendlier.", "The warm one won.");
  await say(page, "Try two greetings");
  await expect.poll(async () => (await chela.api("GET", "/api/approvals")).length).toBe(2);
  await inspect(page, "crew-chat");
  await button(page, "Allow once").click();
  await expect.poll(() => script.length).toBe(3);
  const [left] = await chela.api("GET", "/api/approvals");
  await expect(page.locator(".approval")).toContainText(left.preview.trim().split("\n").at(-1).trim());
  await button(page, "Allow once").click();
  await expect(page.locator(".answer").getByText("The warm one won.")).toBeVisible();
  await page.locator("summary").filter({ hasText: "delegate" }).click();
  await page.getByRole("link", { name: "Open its plan" }).click();
  await expect(page.getByRole("region", { name: "warm" })).toContainText("Winner");
  await expect(page.getByRole("region", { name: "warm" })).toContainText(`+${chela.read("agents/main/workspace/greeting.txt")}`);
  await expect(page.getByRole("region", { name: "brief" })).toContainText("Lost");
  await inspect(page, "fork");
});
