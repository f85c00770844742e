import { expect, inspect, say, test } from "./chela";

/** A browser in which no request of the app's is refused. */
async function visit(browser, link, refused) {
  const page = await (await browser.newContext()).newPage();
  page.on("response", (response) => response.status() >= 403 && refused.push(response.url()));
  page.on("pageerror", (error) => refused.push(error.message));
  await page.goto(link);
  return page;
}

async function tour(page) {
  await page.getByRole("textbox", { name: "Message" }).waitFor();
  const seen = [];
  for (const place of await page.locator(".places a").all()) {
    await place.click();
    await expect(place).toHaveAttribute("aria-current", "page");
    await expect(page.locator(".loading")).toHaveCount(0);
    const tabs = await page.locator(".tabs a").all();
    for (const tab of tabs) {
      await tab.click();
      await expect(page.locator(".loading")).toHaveCount(0);
    }
    seen.push([await place.innerText(), ...(await page.locator(".tabs a").allInnerTexts())].join(" "));
  }
  return seen;
}

test("a member is invited, chats in private, sets a password and signs in with it", async ({ page, chela, browser }) => {
  await say(page, "The owner's own words");
  await page.goto(`${chela.url}/#/settings/people`);
  await page.getByRole("button", { name: "Add a person" }).click();
  await page.getByLabel("Name").fill("Visitor");
  await inspect(page, "team-add");
  await page.getByRole("button", { name: "Add", exact: true }).click();
  const link = await page.getByText("/#/sign-in/").innerText();
  await inspect(page, "team-invitation");

  const refused = [];
  const member = await visit(browser, link, refused);
  await say(member, "Mine alone");
  await expect(member.locator(".answer")).toContainText("Mine alone");
  await expect(member.getByText("The owner's own words")).toHaveCount(0);
  await inspect(member, "team-member-chat");
  expect(await tour(member)).toEqual([
    "Chat",
    "Activity",
    "Memory Facts Wiki Graph Documents Checks",
    "Work Tasks Jobs Rules Task history",
    "Settings General Access Devices Account",
  ]);
  await member.getByRole("button", { name: "Set a password" }).click();
  await member.getByLabel("Login").fill("visitor");
  await member.getByLabel("New password").fill("a long enough password");
  await member.getByRole("button", { name: "Save" }).click();
  await expect(member.getByRole("button", { name: "Change the password" })).toBeVisible();
  await inspect(member, "team-account");

  const phone = await visit(browser, chela.url, refused);
  await phone.getByLabel("Login").fill("visitor");
  await phone.getByLabel("Password").fill("a long enough password");
  await inspect(phone, "team-sign-in");
  await phone.getByRole("button", { name: "Sign in" }).click();
  await expect(phone.locator(".answer")).toContainText("Mine alone");
  expect(refused).toEqual([]);

  await page.keyboard.press("Escape");
  await page.getByRole("button", { name: "More for Visitor" }).click();
  await inspect(page, "team-more");
  const download = page.waitForEvent("download");
  await page.getByRole("button", { name: "Export data" }).click();
  expect((await download).suggestedFilename()).toMatch(/\.zip$/);
  await page.getByRole("button", { name: "More for Visitor" }).click();
  await page.getByRole("button", { name: "Erase data" }).click();
  await page.getByRole("dialog", { name: "Erase data" }).getByRole("button", { name: "Erase data" }).click();
  await expect(phone.getByLabel("Link or code")).toBeVisible();
});

test("guests and admins see only the pages that work for them, and the directory is applied once it was seen", async ({ page, chela, browser }) => {
  const refused = [];
  const as = async (role) => visit(browser, `${chela.url}/#/sign-in/${(await chela.api("POST", "/api/people", { name: role, role })).code}`, refused);
  expect(await tour(await as("guest"))).toEqual(["Chat", "Settings General Devices Account"]);
  expect(await tour(await as("admin"))).toEqual(expect.arrayContaining(["Activity Inbox Usage", "Settings General People Access Devices Account"]));
  expect(refused).toEqual([]);

  chela.write("wiki/people/Listed.md", "---\nrole: member\ntelegram: 2002\n---\n");
  await page.goto(`${chela.url}/#/settings/people`);
  await page.getByRole("button", { name: "Compare" }).click();
  await expect(page.getByText("Add Listed as member")).toBeVisible();
  await inspect(page, "team-people");
  await page.getByRole("button", { name: "Make these changes" }).click();
  await expect(page.getByLabel("Role of Listed")).toHaveValue("member");
});
