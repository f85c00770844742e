import { once } from "node:events";
import { createServer } from "node:http";
import { expect, inspect, say, test } from "./chela";

test("a person takes over the agent's page, signs in, and hands it back", async ({ page, chela }) => {
  test.slow();
  const site = createServer(async (request, response) => {
    const entered = Buffer.concat(await request.toArray()).toString() === "user=ada&password=open+sesame";
    response.writeHead(200, { "content-type": "text/html", ...(entered && { "set-cookie": "user=ada" }) });
    const box = "style='display:block;margin:0 0 20px;width:640px;height:80px;font-size:40px'";
    const form = `<form method=post action=/home onsubmit="return confirm('Sign in?')"><input name=user placeholder=User ${box}><input name=password type=password placeholder=Password ${box}><button>Sign in</button></form>`;
    response.end(entered ? "<h1>Welcome, Ada</h1>" : form);
  });
  await once(site.listen(0, "127.0.0.1"), "listening");
  const host = `127.0.0.1:${site.address().port}`;
  await chela.run("grant", "add", host);

  await page.goto(`${chela.url}/#/browser/0a`);
  await expect(page.getByText("No page is open")).toBeVisible();
  await inspect(page, "browser-empty");

  await page.goto(`${chela.url}/#/chat`);
  chela.model.script.push({ call: ["browser", { action: "open", url: host }] }, "Please sign in.");
  await say(page, "Open the site");
  await page.getByRole("link", { name: "Browser" }).click({ timeout: 60_000 });
  const screen = page.getByRole("img", { name: "The page in Chela's browser" });
  await expect(screen).toBeVisible();
  await inspect(page, "browser-watching");

  await page.getByRole("button", { name: "Take over" }).click();
  await expect(page.getByRole("button", { name: "Hand back" })).toBeVisible();
  await screen.click({ position: { x: 100, y: 30 } });
  await page.keyboard.type("ada");
  await page.keyboard.press("Tab");
  await page.keyboard.type("open sesame");
  await page.keyboard.press("Enter");
  await expect(page.getByText("Sign in?")).toBeVisible();
  await inspect(page, "browser-held");
  await page.getByRole("button", { name: "OK" }).click();
  await expect(page.getByText(`${host}/home`)).toBeVisible();
  await page.getByRole("button", { name: "Save this login" }).click();
  await expect.poll(() => chela.run("browser")).toContain("127.0.0.1");

  // Leaving the view hands the page back.
  const id = page.url().split("/").at(-1);
  await page.getByRole("link", { name: "Back to the chat" }).click();
  await expect.poll(async () => (await chela.api("GET", `/api/conversations/${id}/browser`)).held).toBeFalsy();
  chela.model.script.push({ call: ["browser", { action: "snapshot" }] }, "You are in.");
  await say(page, "Done");
  await expect(page.getByText("You are in.").first()).toBeVisible();
  await inspect(page, "browser-chat");
  const sent = JSON.stringify(chela.model.requests.at(-1));
  expect(sent).toContain("Welcome, Ada");
  expect(sent).not.toContain("sesame");
  site.close().closeAllConnections();
});
