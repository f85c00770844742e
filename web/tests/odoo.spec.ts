import { once } from "node:events";
import { createServer } from "node:http";
import { expect, inspect, test } from "./chela";

test("a login to Odoo is saved only if it works, and can be removed", async ({ page, chela }) => {
  const odoo = createServer(({ url, headers }, response) => {
    const refused = url !== "/web/version" && headers.authorization !== "bearer the-good-key";
    const answer = { "/web/version": { version: "19.0" }, "/json/2/res.users/context_get": { uid: 2 } }[url] ?? [{ name: "Administrator" }];
    response.writeHead(refused ? 401 : 200).end(JSON.stringify(refused ? { name: "werkzeug.exceptions.Unauthorized" } : answer));
  }).listen(0, "127.0.0.1");
  await once(odoo.unref(), "listening");
  await page.goto(`${chela.url}/#/abilities/odoo`);
  await expect(page.getByText("None yet.")).toBeVisible();
  await inspect(page, "odoo-empty");
  await page.getByRole("button", { name: "Connect to Odoo" }).click();
  await page.getByLabel("Address").fill(`http://127.0.0.1:${odoo.address().port}/odoo`);
  await page.getByLabel("API key").fill("a-wrong-key");
  await page.getByRole("button", { name: "Add" }).click();
  await expect(page.getByRole("alert")).toContainText("does not accept the API key");
  await inspect(page, "odoo-refused");
  expect(await chela.run("odoo")).toContain("No agent is connected");

  await page.getByLabel("API key").fill("the-good-key");
  await page.getByRole("combobox", { name: "For" }).selectOption("Every member");
  await page.getByRole("button", { name: "Add" }).click();
  await expect(page.getByText("main · Every member")).toBeVisible();
  await inspect(page, "odoo-connected");
  expect(await chela.api("GET", "/api/odoo")).toMatchObject([{ owner: "members", version: 19, name: "Administrator" }]);
  await page.getByRole("button", { name: "Disconnect" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Disconnect" }).click();
  await expect(page.getByText("None yet.")).toBeVisible();
});
