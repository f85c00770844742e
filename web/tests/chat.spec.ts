import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { expect, inspect, say, test } from "./chela";

const workspace = "agents/main/workspace/";

function gate() {
  let open;
  return { hold: new Promise((resolve) => (open = resolve)), open };
}

test("a tool turn shows its steps, its diff, its cost and its page, and can be undone", async ({ page, chela }) => {
  await inspect(page, "chat-empty");
  chela.write(`${workspace}sales.csv`, "month,total\nOctober,41\nNovember,52\nDecember,78\n");
  const chart = `<!doctype html><body style="font:15px system-ui;margin:32px;color:#1b2b2c"><h2>Sales by month</h2><script>
for (const [month, total] of [["October", 41], ["November", 52], ["December", 78]])
  document.write('<p>' + month + '<div style="background:#16595c;color:#fff;padding:6px 10px;border-radius:6px;width:' + total + '%">' + total + '</div>');
</script>`;
  chela.model.script.push(
    { thinking: "The figures are in the workspace.", call: ["shell", { command: "tail -n 3 sales.csv" }] },
    { call: ["write_file", { path: "sales.html", content: chart }] },
    "Sales rose **90%** over the quarter, and fastest in December.\n\n| Month | Total | Change |\n|---|--:|--:|\n| October | 41 | |\n| November | 52 | +27% |\n| December | 78 | +50% |\n\nI drew it in [sales.html](sales.html).",
  );
  await say(page, "How did sales go last quarter? Chart it.");
  await expect(page.getByRole("cell", { name: "+50%" })).toBeVisible();
  await expect(page.locator(".ending")).toContainText(/ in, 120 out · 80% cached · \$0\.0/);
  await page.getByText("tail -n 3 sales.csv").click();
  await expect(page.getByText("November,52")).toBeVisible();
  await inspect(page, "chat");
  await page.getByRole("button", { name: "sales.html" }).click();
  await expect(page.frameLocator(".canvas iframe").getByText("December")).toBeVisible();
  await inspect(page, "chat-canvas");
  const download = page.waitForEvent("download");
  await page.getByRole("button", { name: "Download" }).click();
  expect(readFileSync(await (await download).path(), "utf8")).toBe(chart);

  await page.getByRole("button", { name: "Close" }).click();
  await page.getByText("write_file").click();
  await expect(page.locator(".hljs-addition").first()).toContainText("<!doctype html>");
  await page.getByRole("button", { name: "Undo its changes to files" }).click();
  await expect(page.locator(".notice")).toContainText("sales.html");
  expect(() => chela.read(`${workspace}sales.html`)).toThrow("ENOENT");
  await page.getByRole("searchbox").fill("fastest");
  await expect(page.getByRole("navigation", { name: "Conversations" })).toContainText("Sales rose");
});

test("an approval is answered inline, also after a reload", async ({ page, chela }) => {
  await page.getByLabel("Mode").selectOption("ask");
  await expect(page.locator(".notice")).toContainText("ask");
  chela.model.script.push({ call: ["shell", { command: "touch one # \u202e" }] }, { call: ["shell", { command: "touch two" }] }, "One of two.");
  await say(page, "Make two files.");
  await expect(page.getByRole("group", { name: "Approval needed for shell" })).toContainText("touch one # \\u{202e}");
  await page.reload();
  await expect(page.getByLabel("1 waiting")).toBeVisible();
  await inspect(page, "chat-approval");
  await page.getByRole("button", { name: "Allow once" }).click();
  await expect(page.locator(".approval")).toContainText("touch two");
  await page.getByRole("button", { name: "Deny" }).click();
  await expect(page.locator(".answer").last()).toHaveText("One of two.");
  await expect(page.getByText("denied")).toBeVisible();
  expect(chela.read(`${workspace}one`)).toBe("");
  expect(() => chela.read(`${workspace}two`)).toThrow("ENOENT");
});

test("a crash in mid-answer, a lost receipt and a message sent meanwhile lose and double nothing", async ({ page, chela }) => {
  chela.model.script.push({ text: "第一 half", hold: gate().hold }, "第一 half, and the rest.");
  await say(page, "First");
  await expect(page.locator(".answer")).toHaveText("第一 half");
  await chela.kill();
  await expect(page.getByText("Reconnecting…")).toBeVisible();
  await chela.start();
  await expect(page.locator(".ending")).toHaveCount(1);

  await chela.kill();
  await page.route("**/messages", async (route) =>
    route.fetch().then(
      () => route.abort(),
      () => route.abort(),
    ),
  );
  await say(page, "Second");
  await expect(page.getByText("Sending…")).toBeVisible();
  await chela.start();
  await expect(page.locator(".ending")).toHaveCount(2);
  await page.reload();
  await page.unrouteAll({ behavior: "ignoreErrors" });
  await expect(page.locator(".said")).toHaveText(["First", "Second"]);
  await expect(page.locator(".answer")).toHaveText(["第一 half, and the rest.", "You said: Second"]);
});

test("steer, stop, retry, plan and commands", async ({ page, chela }) => {
  const slow = gate();
  chela.model.script.push({ text: "Looking.", hold: slow.hold, call: ["list_dir", {}] });
  await say(page, "Look around");
  await expect(page.locator(".answer")).toHaveText("Looking.");
  await say(page, "Only briefly");
  await expect(page.locator(".said:not(.unsent)")).toHaveCount(2);
  slow.open();
  await expect(page.locator(".answer").last()).toHaveText("You said: Only briefly");
  await expect(page.locator(".ending")).toHaveCount(1);

  chela.model.script.push({ text: "Endless", hold: gate().hold }, { status: 400 }, "At last.");
  await say(page, "Go on");
  await expect(page.getByText("Endless")).toBeVisible();
  await page.getByRole("button", { name: "Stop" }).click();
  await page.getByRole("button", { name: "Answer again" }).click();
  await expect(page.locator(".problem")).toContainText("The stand-in refuses");
  await page.getByRole("button", { name: "Answer again" }).click();
  await expect(page.locator(".answer").last()).toHaveText("At last.");

  await page.getByRole("button", { name: "Plan", exact: true }).click();
  await say(page, "Tidy up");
  await page.getByRole("button", { name: "Carry out the plan" }).click();
  await expect(page.locator(".answer").last()).toHaveText("You said: Carry out the plan.");
  expect(JSON.stringify(chela.model.requests.at(-2).messages.at(-1))).toContain("Planning");

  await page.getByRole("textbox", { name: "Message" }).fill("/st");
  await inspect(page, "chat-commands");
  await page.keyboard.press("Enter");
  await page.keyboard.press("Enter");
  await expect(page.locator(".notice").last()).toContainText("Your role: owner");
});

test("files and images go both ways, and diagrams are drawn", async ({ page, chela }) => {
  const picture = readFileSync("public/app/icon-192.png");
  chela.write(`${workspace}out/a plot.png`, picture);
  chela.model.script.push(
    "![The plot](out/a%20plot.png) ![Outside](../../../chela.toml)\n\n```mermaid\nflowchart LR\n  Ask --> Guard --> Run\n```\n\n```go\nfunc main() { println(1) }\n```\n- [x] done &amp; dusted",
  );
  await page.locator("input[type=file]").setInputFiles([
    { name: "photo.png", mimeType: "image/png", buffer: picture },
    { name: "notes.txt", mimeType: "text/plain", buffer: Buffer.from("The gate code is on the fridge.") },
  ]);
  await say(page, "See these");
  await expect(page.getByRole("img", { name: "The plot" })).toHaveJSProperty("naturalWidth", 192);
  await expect(page.locator(".said img")).toHaveJSProperty("naturalWidth", 192);
  await expect(page.frameLocator(".diagram iframe").locator("svg").getByText("Guard")).toBeVisible();
  await expect(page.getByText("☑ done & dusted")).toBeVisible();
  expect(JSON.stringify(chela.model.requests[0])).toMatch(/on the fridge.*data:image|data:image.*on the fridge/);
  await inspect(page, "chat-files");
  await page.getByRole("button", { name: "notes.txt" }).click();
  await expect(page.locator(".canvas")).toContainText("on the fridge");
  await page.getByRole("button", { name: "Outside" }).click();
  await expect(page.locator(".canvas")).toContainText("The workspace has no file");
});

test("a hostile reply stays text, and neither it nor its canvas reaches another server or the API", async ({ page, chela }) => {
  const reached = [];
  const outside = createServer((request, response) => response.end(String(reached.push(request.url))));
  await once(outside.listen(0, "127.0.0.1"), "listening");
  const at = `http://127.0.0.1:${outside.address().port}`;
  chela.write(`${workspace}a.svg`, `<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="alert(1)"><image href="${at}/svg"/></svg>`);
  chela.write(
    `${workspace}a.html`,
    `<img src="${at}/img"><link rel="stylesheet" href="${at}/css"><body><script>
    const tried = (work) => Promise.resolve().then(work).then(() => "open", () => "shut");
    Promise.all([() => fetch("${at}/fetch", { mode: "no-cors" }), () => fetch("/api/status"), () => parent.localStorage.length, () => document.cookie].map(tried))
      .then((all) => { document.body.append(all.join(" ")); onclick = () => (location = "${at}/away"); });</script>`,
  );
  chela.model.script.push(
    `<script>alert(1)</script>\n\n<img src="${at}/raw" onerror="alert(1)">\n\n![pixel](${at}/pixel) ![bare](//${at.slice(7)}/bare) [run](javascript:alert(1)) [also](JaVa&#83;cript:alert(1)) ![drawn](a.svg) [page](a.html)\n\n\`\`\`html\n</code><img src="${at}/code">\n\`\`\`\n\n\`\`\`mermaid\nflowchart LR\n  A["<img src='${at}/mermaid'></script>Inside"]\n\`\`\``,
  );
  page.on("dialog", () => reached.push("a dialog"));
  await say(page, "<b>Hello</b>");
  await expect(page.locator(".ending")).toHaveCount(1);
  await expect(page.locator(".said")).toHaveText("<b>Hello</b>");
  await expect(page.locator(".answer")).toContainText("<script>alert(1)</script>");
  await expect(page.frameLocator(".diagram iframe").getByText("Inside")).toBeVisible();
  await expect(page.locator(".answer img")).toHaveAttribute("src", /^data:/);
  await expect(page.locator(".answer a")).toHaveAttribute("href", `${at}/pixel`);
  await page.getByRole("button", { name: "page", exact: true }).click();
  const verdict = page.frameLocator(".canvas iframe").getByText("shut shut shut shut");
  const refused = page.waitForEvent("console", (line) => line.text().includes("frame-src"));
  await verdict.click();
  await refused;
  expect(reached).toEqual([]);
  outside.close();
});

test("a conversation of 5,000 messages opens at its end, and pages back", async ({ page, chela }) => {
  for (let i = 1; i <= 2500; i++)
    await chela.api("POST", "/v1/chat/completions", { user: "long", messages: [{ role: "user", content: `Message **${i}**` }] });
  const { id } = await chela.api("POST", "/api/conversations", { name: "long" });
  await page.goto("about:blank");
  await page.goto(`${chela.url}/#/chat/${id}`);
  await page.waitForFunction(() => document.querySelector(".ending") && (window.opened = performance.now()));
  console.log(`opened in ${Math.round(await page.evaluate(() => window.opened))} ms`);
  await expect(page.getByText("You said: Message 2500", { exact: true })).toBeInViewport();
  const shown = await page.locator(".said").count();
  expect(shown).toBeLessThan(100);
  const oldest = await page.locator(".said").first().textContent();
  await page.getByRole("button", { name: "Show earlier messages" }).click();
  await expect(page.locator(".said").first()).not.toHaveText(oldest);
  await expect(page.getByText(oldest, { exact: true })).toBeInViewport();
});

test("what is sent is what was meant, and a draft outlasts a change of mode and a refusal", async ({ page, chela }) => {
  const box = page.getByRole("textbox", { name: "Message" });
  const plan = page.getByRole("button", { name: "Plan", exact: true });
  await box.fill("/etc/hosts needs tidying");
  await page.locator("input[type=file]").setInputFiles({ name: "notes.txt", mimeType: "text/plain", buffer: Buffer.from("On the fridge.") });
  await plan.click();
  await page.getByLabel("Mode").selectOption("ask");
  await expect(page.locator(".notice")).toContainText("ask");
  await expect(box).toHaveValue("/etc/hosts needs tidying");
  await box.press("Enter");
  await expect(page.getByRole("button", { name: "Carry out the plan" })).toBeVisible();
  expect(JSON.stringify(chela.model.requests[0])).toContain("On the fridge.");
  await expect(plan).toHaveAttribute("aria-pressed", "false");

  await box.fill("/mode");
  await box.press("Enter");
  await expect(page.locator(".notice")).toHaveCount(2);

  await page.locator("input[type=file]").setInputFiles({ name: "broken.png", mimeType: "image/png", buffer: Buffer.from("no picture") });
  await say(page, "Refused");
  await expect(page.locator(".said .problem")).toBeVisible();
  await box.fill("Typed since");
  await page.getByRole("button", { name: "Edit" }).click();
  await expect(box).toHaveValue("Refused\nTyped since");
});

test("an answer goes on growing after a connection that broke in the middle of it", async ({ page, chela }) => {
  const [slow, end] = [gate(), gate()];
  chela.model.script.push({ text: "One.", hold: slow.hold, more: " Two.", last: end.hold });
  await say(page, "Count");
  await expect(page.locator(".answer")).toHaveText("One.");
  await page.route("**/stream?*", (route) => route.abort());
  await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
  await expect(page.getByText("Reconnecting…")).toBeVisible();
  slow.open();
  await page.unrouteAll();
  await expect(page.locator(".answer")).toHaveText("One. Two.");
});

test("Markdown that would freeze the page is shown as it was written, and a long answer is not drawn for every piece", async ({ page, chela }) => {
  const texts = [
    `${"*".repeat(50_000)}a${"*".repeat(50_000)}`,
    `${"|a".repeat(1000)}|\n${"|-".repeat(1000)}|\n${"a\n".repeat(2000)}`,
    `${"> ".repeat(1000)}a`,
    `${"- ".repeat(1000)}a`,
    "![a](a.png) ".repeat(3000),
  ];
  for (const [i, text] of texts.entries()) {
    chela.model.script.push(text);
    await say(page, "Show");
    await expect(page.locator(".ending")).toHaveCount(i + 1);
    await expect(page.locator(".answer > .pre")).toHaveCount(i + 1);
  }
  chela.model.script.push({ text: `${"Some **bold** &amp; `code`.\n\n- item\n- item\n\n".repeat(2000)}The end.`, hold: gate().hold });
  await page.evaluate(() => {
    window.drawn = 0;
    new MutationObserver(() => window.drawn++).observe(document.querySelector(".thread"), { childList: true, characterData: true, subtree: true });
  });
  await say(page, "At length");
  await expect(page.locator(".answer p").last()).toHaveText("The end.");
  expect(await page.evaluate(() => window.drawn)).toBeLessThan(500);
});

test("a reminder is marked until it is read, in the chat that set it or else in a new one", async ({ page, chela }) => {
  chela.model.script.push({ call: ["schedule", { when: "in 2 hours", say: "Stretch now" }] }, "I will.");
  await say(page, "Remind me to stretch");
  await expect(page.locator(".ending")).toHaveCount(1);
  await page.getByRole("link", { name: "Settings" }).click();
  await chela.api("POST", "/api/jobs", { when: "in 3 hours", say: "Water the fern" });
  const jobs = await chela.api("GET", "/api/jobs");
  for (const text of ["Stretch now", "Water the fern"]) {
    await chela.api("POST", `/api/jobs/${jobs.find((job) => JSON.stringify(job).includes(text)).id}/run`);
    await page.getByLabel("1 unread").click();
    await expect(page.locator(".notice").last()).toContainText(text);
    await expect(page.getByLabel("1 unread")).toHaveCount(0);
    await page.getByRole("link", { name: "Settings" }).click();
  }
  await page.getByRole("link", { name: "Chat", exact: true }).click();
  await expect(page.getByRole("navigation", { name: "Conversations" })).toContainText("Water the fern");
});
