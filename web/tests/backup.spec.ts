import { readFileSync } from "node:fs";
import { expect, inspect, test } from "./chela";

test("a backup is downloaded whole", async ({ page, chela }) => {
  await page.goto(`${chela.url}/#/settings/general`);
  const downloading = page.waitForEvent("download");
  await page.getByRole("button", { name: "Download a backup" }).click();
  const download = await downloading;
  expect(download.suggestedFilename()).toMatch(/^chela-[\d-]+\.zip$/);
  const bytes = readFileSync(await download.path(), "latin1");
  for (const entry of ["store.dump", "home/chela.toml", "home/agents/main/SOUL.md", "backup.json"]) expect(bytes).toContain(entry);
  expect(bytes.slice(-22, -18)).toBe("PK\x05\x06");
  await inspect(page, "settings-backup");
});
