import { expect, inspect, test } from "./chela";

const button = (scope, name) => scope.getByRole("button", { name, exact: true });
const save = (page) => button(page, "Save").click();

test("tasks are added, moved by drag and by key, and commented on without undoing another's change", async ({ page, chela }) => {
  const task = () => chela.api("GET", "/api/tasks/1");
  const column = (name) => page.getByRole("region", { name });
  await page.goto(`${chela.url}/#/work`);
  await expect(page.getByText("No tasks yet")).toBeVisible();
  await inspect(page, "tasks-empty");
  await button(page, "New task").click();
  await page.getByLabel("Title").fill("File the taxes");
  await page.getByLabel("Priority").selectOption("High");
  await page.getByLabel("Assignee").selectOption("main");
  await page.getByLabel("Due date").fill("2099-04-15");
  await save(page);
  await expect(column("To do")).toContainText("Due 15 Apr 2099");
  expect(await task()).toMatchObject({ priority: "high", assignee: "main" });
  expect(Date.parse((await task()).due)).toBe(Date.parse("2099-04-15T23:59Z"));

  await column("To do").getByRole("listitem").dragTo(column("Doing"));
  await button(column("Doing"), "File the taxes").press("ArrowRight");
  await expect(button(column("Blocked"), "File the taxes")).toBeFocused();
  await page.keyboard.press("ArrowRight");
  await expect(button(column("In review"), "File the taxes")).toBeFocused();
  await button(column("In review"), "File the taxes").click();
  await page.getByLabel("Add a comment").fill("Waiting; <b>one</b> receipt");
  await chela.api("PATCH", "/api/tasks/1", { priority: "urgent" });
  await inspect(page, "task");
  await save(page);
  await expect(column("In review")).toContainText("Urgent");
  expect(await task()).toMatchObject({ status: "review", priority: "urgent" });

  for (const [title, status, due] of [
    ["Renew the passport", "todo", "2020-01-05"],
    ["Book the ferry to Selk Island", "todo"],
    ["Compare heat pumps", "doing"],
    ["Send the invoice", "done"],
  ]) {
    await chela.api("POST", "/api/tasks", { title, status, due });
  }
  await expect(column("To do")).toContainText("Overdue: 5 Jan 2020");
  await inspect(page, "tasks");
  await page.getByRole("link", { name: "Task history" }).click();
  await expect(page.getByText("Owner wrote: Waiting; <b>one</b> receipt")).toBeVisible();
  await expect(page.getByText("moved it from Blocked to In review")).toBeVisible();
  await inspect(page, "tasks-history");
});

test("a job is previewed in its zone, then run, changed, snoozed, paused and deleted", async ({ page, chela }) => {
  const job = async () => (await chela.api("GET", "/api/jobs"))[0];
  const dialog = page.getByRole("dialog");
  const hour = new Date().getUTCHours() === 22 ? 9 : 7; // it must not come in Tokyo during the test
  await page.goto(`${chela.url}/#/work/jobs`);
  await expect(page.getByText("Nothing is scheduled")).toBeVisible();
  await inspect(page, "jobs-empty");
  await button(page, "New job").click();
  await page.getByLabel("Kind").selectOption("Agent job");
  await page.getByLabel("When").fill("someday");
  await expect(dialog).toContainText("cannot schedule");
  await page.getByLabel("When").fill(`weekdays at ${hour}:30`);
  await page.getByLabel("Time zone").fill("Asia/Tokyo");
  await expect(dialog).toContainText("Next runs, in Asia/Tokyo");
  await expect(dialog.getByRole("listitem")).toHaveText(Array(5).fill(new RegExp(`^(Mon|Tue|Wed|Thu|Fri).*0${hour}:30$`)));
  await page.getByLabel("What to ask").fill("Summarise the news");
  await inspect(page, "job-form");
  await save(page);
  await page.getByRole("button", { name: /Summarise the news/ }).click();
  expect(await job()).toMatchObject({ ask: "Summarise the news", schedule: { zone: "Asia/Tokyo" } });

  chela.model.script.push("Fusion is ten years away.");
  await button(dialog, "Run now").click();
  await expect(dialog.getByRole("listitem")).toContainText(/Ran.*sent to no chat app.*Fusion is ten/);
  await inspect(page, "job");
  await button(dialog, "Edit").click();
  await page.getByLabel("Kind").selectOption("Reminder");
  await page.getByLabel("What to say").fill("Read the news");
  await save(page);
  await button(dialog, "Snooze").click();
  await page.getByLabel("For how long").fill("30 days");
  await save(page);
  await expect(dialog).toContainText("Snoozed");
  await button(dialog, "Pause").click();
  await expect(dialog).toContainText("Paused");
  expect(await job()).toMatchObject({ say: "Read the news", when: `weekdays at ${hour}:30`, paused: true, snoozed: true });
  expect((await job()).ask).toBeUndefined();
  await button(dialog, "Delete").click();
  await button(page.getByRole("dialog", { name: "Delete" }), "Delete").click();
  await expect(page.getByText("Nothing is scheduled")).toBeVisible();
});

test("a reminder nags until it is marked done", async ({ page, chela }) => {
  const dialog = page.getByRole("dialog");
  await page.goto(`${chela.url}/#/work/jobs`);
  await button(page, "New job").click();
  await page.getByLabel("When").fill("in 3 hours");
  await page.getByLabel("What to say").fill("Take the pills");
  await page.getByLabel("Repeat until done").fill("10 minutes");
  await inspect(page, "nag-form");
  await save(page);
  await page.getByRole("button", { name: /Take the pills/ }).click();
  await button(dialog, "Run now").click();
  await expect(dialog).toContainText("Not done yet");
  await expect(dialog.locator("em")).toContainText("I will ask again");
  await inspect(page, "nag");
  await button(dialog, "Done").click();
  await expect(dialog).toContainText("Finished");
  expect((await chela.api("GET", "/api/jobs"))[0].next).toBeUndefined();
});

test("watches, calendars and ready-made jobs are added, and a refusal keeps the form", async ({ page, chela }) => {
  await page.goto(`${chela.url}/#/work/jobs`);
  await button(page, "Turn on: Morning brief").click();
  await button(page, "Turn on: Check-in").click();
  await button(page, "New job").click();
  await page.getByLabel("Kind").selectOption("Calendar reminders");
  await page.getByLabel("Calendar address").fill("work.ics");
  await save(page);
  await expect(page.getByRole("alert")).toContainText("nothing was stored");
  chela.write("agents/main/workspace/work.ics", "BEGIN:VCALENDAR\r\nVERSION:2.0\r\nEND:VCALENDAR\r\n");
  await save(page);
  await expect(page.getByRole("dialog")).toHaveCount(0);
  await button(page, "New job").click();
  await page.getByLabel("Kind").selectOption("Watch a page or a file");
  await page.getByLabel("Web address or path").fill("work.ics");
  await page.getByLabel("Only if it matches").fill("SUMMARY");
  await inspect(page, "job-watch");
  await save(page);
  await expect(page.getByRole("listitem")).toHaveCount(4);
  expect((await chela.api("GET", "/api/jobs")).map((job) => job.trigger ?? job.match ?? job.calendar).sort()).toEqual([
    "SUMMARY",
    "brief",
    "checkin",
    "work.ics",
  ]);
  chela.model.script.push({ status: 400 }, { status: 400 }); // its own time may come too
  await chela.api("POST", "/api/jobs/brief/run");
  await expect(page.getByText("Failing")).toBeVisible();
  await inspect(page, "jobs");
  await chela.api("PATCH", "/api/preferences", { language: "ja" });
  await page.reload();
  await expect(page.getByText("朝のブリーフ")).toBeVisible();
  await inspect(page, "jobs-ja");
});

test("a rule acts on its event", async ({ page, chela }) => {
  await page.goto(`${chela.url}/#/work/rules`);
  await expect(page.getByText("No rules yet")).toBeVisible();
  await inspect(page, "rules-empty");
  await button(page, "New rule").click();
  await page.getByLabel("Only if it matches").fill("urgent");
  await page.getByLabel("Then").selectOption("Send me a text");
  await page.getByLabel("What to say").fill("Drop everything");
  await page.getByText("More options").click();
  await page.getByLabel("Send it in quiet hours too").check();
  await inspect(page, "rule-form");
  await save(page);
  await expect(page.getByRole("listitem")).toContainText(/When.*A task is added · matching “urgent”.*Then.*Drop everything/);
  await inspect(page, "rules");
  await chela.api("POST", "/api/tasks", { title: "Water the plants" });
  await chela.api("POST", "/api/tasks", { title: "Mend the roof", priority: "urgent" });
  await page.getByRole("button", { name: /Drop everything/ }).click();
  await page.getByRole("link", { name: "Open the conversation" }).click();
  await expect(page.locator(".thread")).toContainText("Drop everything");
});
