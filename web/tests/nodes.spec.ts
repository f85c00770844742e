import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { expect, inspect, test } from "./chela";

const server = process.env.CHELA_TEST_POSTGRES;

test("health lists the nodes only while there are several", async ({ page, chela }) => {
  test.skip(!server && !process.env.CI, "set CHELA_TEST_POSTGRES to run this");
  const schema = `test_web_${process.pid}`;
  const sql = (command) => execFileSync("psql", [server, "-qc", command], { stdio: "pipe" });
  sql(`CREATE SCHEMA ${schema}`);
  await chela.kill();
  chela.write("chela.toml", `${chela.read("chela.toml")}\n[store]\nurl = "${server}${server.includes("?") ? "&" : "?"}search_path=${schema}"\n`);
  const start = (name) => spawn(process.env.CHELA_BINARY, ["serve"], { env: { ...chela.env, CHELA_NODE: name }, cwd: chela.user });
  const nodes = [start("north")];
  try {
    const link = /http\S+/.exec((await once(nodes[0].stdout, "data"))[0])[0];
    await page.goto(link);
    await page.waitForURL(/#\/chat/);
    await page.goto(`${new URL(link).origin}/#/activity/health`);
    await expect(page.getByText("Every answer has reached")).toBeVisible();
    await expect(page.getByRole("heading", { name: "Nodes" })).toBeHidden();

    nodes.push(start("south"));
    await expect(page.getByRole("listitem").filter({ hasText: "south" })).toContainText("ready");
    await expect(page.getByRole("listitem").filter({ hasText: "north" })).toContainText("Starts the scheduled jobs");
    await inspect(page, "nodes");
    nodes[1].kill("SIGTERM");
    await expect(page.getByRole("heading", { name: "Nodes" })).toBeHidden();
  } finally {
    await Promise.all(nodes.map((node) => node.kill("SIGKILL") && once(node, "exit")));
    sql(`DROP SCHEMA ${schema} CASCADE`);
  }
});
