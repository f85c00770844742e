import { expect, inspect, test } from "./chela";

const manual =
  '---\nname: weekly-report\ndescription: "Build the weekly report."\n---\nRun `mkdir -p out`, `touch out/report` and `cp out/report final`.\n';
const shell = (command) => ({ call: ["shell", { command }] });
const steps = [shell("mkdir -p out"), shell("touch out/report"), shell("cp out/report final"), "Built."];

async function tell(chela, name, text, ...script) {
  chela.model.script.push(...script);
  const answer = await chela.api("POST", "/v1/chat/completions", { model: "main", user: name, messages: [{ role: "user", content: text }] });
  expect(answer.choices).toHaveLength(1);
}

test("the pages say how to fill them", async ({ page, chela }) => {
  for (const [tab, text] of [
    ["learning", "Nothing has been learned yet"],
    ["standing", "No turn has been scored yet"],
    ["persona", "No history yet"],
  ]) {
    await page.goto(`${chela.url}/#/abilities/${tab}`);
    await expect(page.getByText(text)).toBeVisible();
    await inspect(page, `${tab}-empty`);
  }
});

test("proposals are reviewed, applied, narrated and rolled back, and the record shows", async ({ page, chela }) => {
  chela.model.aside = (system) =>
    Object.entries({
      "You write a skill": JSON.stringify({ name: "weekly-report", manual }),
      "its user corrected": JSON.stringify({ amendment: "Be serious, and never add jokes.", turns: [1, 2, 3] }),
      "played the same requests": JSON.stringify({ verdict: "better", why: "It takes the same steps without searching." }),
      "Tell your user": "I learned to build your weekly report.",
    }).find(([cue]) => system.includes(cue))?.[1];
  for (const [i, correction] of ["No, don't add jokes.", "That's wrong: drop the puns.", "I told you to stay on topic."].entries()) {
    await tell(chela, `week ${i}`, "Build the weekly report.", ...steps);
    await tell(chela, `talk ${i}`, "How was the quarter?");
    await tell(chela, `talk ${i}`, correction);
  }
  await tell(chela, "folders", "Make the folder.", shell("mkdir a/b"), shell("mkdir -p a/b"), { call: ["list_dir", {}] }, "Made.");

  await page.goto(`${chela.url}/#/abilities/learning`);
  await page.getByRole("button", { name: "Learn now" }).click();
  await expect(page.getByRole("button", { name: "Review" })).toHaveCount(2);
  await inspect(page, "learning");
  for (const title of ["weekly-report", "Be serious"]) {
    await page.getByRole("listitem").filter({ hasText: title }).getByRole("button", { name: "Review" }).click();
    await expect(page.getByRole("dialog")).toContainText("It takes the same steps");
    await inspect(page, `review-${title.slice(0, 2)}`);
    await page.getByRole("button", { name: "Approve" }).click();
    await expect(page.getByRole("dialog")).toHaveCount(0);
  }
  expect(chela.read("agents/main/skills/weekly-report/SKILL.md")).toBe(manual);
  await page.getByRole("button", { name: "Tell me about it" }).click();
  await expect(page.getByText("I learned to build your weekly report.")).toBeVisible();
  await inspect(page, "timeline");

  await page.getByRole("listitem").filter({ hasText: "mkdir" }).getByRole("button", { name: "Drop" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Drop" }).click();
  await expect.poll(() => chela.run("learn")).not.toContain("mkdir");

  await tell(
    chela,
    "again",
    "Report, please.",
    { call: ["use_tool", { name: "skill", arguments: '{"action":"read","name":"weekly-report"}' }] },
    "Read.",
  );
  await page.getByRole("link", { name: "Standing" }).click();
  await expect(page.getByRole("img", { name: /Commands: 10 of 11 worked/ })).toBeVisible();
  await expect(page.locator(".tree")).toContainText("weekly-report Turns: 1");
  await inspect(page, "standing");

  await page.getByRole("link", { name: "Persona" }).click();
  await expect(page.getByRole("img", { name: "Serious 0, Playful 100: 25" })).toBeVisible();
  await inspect(page, "persona");
  await page.getByRole("button", { name: "Details" }).click();
  await page.getByRole("button", { name: "Roll back" }).click();
  await page.getByRole("dialog", { name: "Roll back" }).getByRole("button", { name: "Roll back" }).click();
  await expect(page.getByRole("img", { name: "Serious 0, Playful 100: 50" })).toBeVisible();
  await tell(chela, "last", "Hello.");
  expect(chela.model.requests.at(-1).messages[0].content).not.toContain("Be serious");

  await chela.api("PATCH", "/api/preferences", { language: "ja" });
  await page.goto(`${chela.url}/#/abilities/learning`);
  await page.reload();
  await expect(page.getByText("タイムライン")).toBeVisible();
  await inspect(page, "learning-ja");
});
