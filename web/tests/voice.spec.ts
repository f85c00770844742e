import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { detector } from "../src/chat/voice/ear";
import { test as base, expect, inspect } from "./chela";

// The microphone says one sentence, then nothing for three seconds, again and again.
const test = base.extend({
  launchOptions: [
    async ({ launchOptions }, use) => {
      const folder = mkdtempSync(join(tmpdir(), "chela-microphone-"));
      const input = execFileSync("espeak-ng", ["--stdout", "What is the weather like?"]);
      execFileSync("ffmpeg", ["-v", "error", "-i", "-", "-af", "adelay=1000,apad=pad_dur=2", "-ar", "48000", join(folder, "said.wav")], { input });
      const args = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream", `--use-file-for-fake-audio-capture=${folder}/said.wav`];
      await use({ ...launchOptions, args });
      rmSync(folder, { recursive: true });
    },
    { scope: "worker" },
  ],
});

test("speech is found above steady noise, and a click is not speech", () => {
  const found = [];
  const take = detector(0.02, { began: () => found.push("began"), ended: (frames) => found.push(frames.length) });
  for (const [level, frames] of [
    [0.03, 200],
    [0.5, 3],
    [0.03, 50],
    [0.3, 40],
    [0.03, 20],
    [0.3, 40],
    [0.03, 100],
  ])
    for (let i = 0; i < frames; i++) take(new Float32Array(8).fill(level));
  expect(found).toEqual(["began", expect.any(Number)]);
  expect(found[1]).toBeGreaterThan(150);
});

test("hands-free says what is missing", async ({ page }) => {
  await page.getByRole("button", { name: "Talk hands-free" }).click();
  await expect(page.locator(".hands-free")).toContainText(/whisper\.cpp|chela voice pull/);
  await inspect(page, "voice-missing");
  await page.getByRole("button", { name: "End", exact: true }).click();
  await expect(page.locator(".hands-free")).toHaveCount(0);
});

test("hands-free speaks from the first sentence, and is steered and stopped by speech", async ({ page, chela }) => {
  // Each utterance is understood as the next of `heard`, or as nothing. Each sentence takes a minute to say.
  const [heard, said, recordings] = [[], [], []];
  const speech = execFileSync("ffmpeg", ["-v", "error", "-f", "lavfi", "-i", "anullsrc=d=60:r=8000:cl=mono", "-bitexact", "-f", "wav", "-"]);
  const server = createServer(async (request, response) => {
    const sent = Buffer.concat(await request.toArray());
    if (request.url === "/v1/audio/speech") return said.push(JSON.parse(sent.toString()).input) && response.end(speech);
    recordings.push(sent.subarray(sent.indexOf("RIFF")));
    response.end(JSON.stringify({ text: heard.shift() ?? "" }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const service = `provider = "openai"\nbase_url = "http://127.0.0.1:${server.address().port}/v1"\n`;
  chela.write("chela.toml", `${chela.read("chela.toml")}[voice.hear]\n${service}[voice.speak]\n${service}`);
  await page.evaluate(() => {
    const { start, stop } = AudioBufferSourceNode.prototype;
    const { getUserMedia } = navigator.mediaDevices;
    window.sounding = new Set();
    Object.assign(AudioBufferSourceNode.prototype, {
      start(...args) {
        if (this.context instanceof AudioContext) sounding.add(this);
        start.apply(this, args);
      },
      stop() {
        sounding.delete(this);
        stop.apply(this);
      },
    });
    navigator.mediaDevices.getUserMedia = async (wanted) => (window.microphone = await getUserMedia.call(navigator.mediaDevices, wanted));
  });
  const sounding = () => page.evaluate(() => sounding.size);
  const patiently = { timeout: 60_000 };

  let finish;
  chela.model.script.push(
    { text: "It is **sunny**. And", hold: new Promise((resolve) => (finish = resolve)), more: " this is never said." },
    { text: "```\ncode. here\n```\nRain in Oslo. Then", hold: new Promise(() => {}) },
  );
  heard.push("What is the weather like?");
  await page.getByRole("button", { name: "Talk hands-free" }).click();
  await expect.poll(sounding, patiently).toBe(1);
  expect(said).toEqual(["It is sunny."]);
  expect(recordings[0].readUInt32LE(24)).toBe(16000);
  expect(recordings[0].length).toBeGreaterThan(32000);
  expect(JSON.stringify(chela.model.requests[0].messages.at(-1))).toMatch(/misheard.*weather like/);

  // Sounds with no words in them leave the answer playing.
  const before = recordings.length;
  await inspect(page, "voice");
  await expect.poll(() => recordings.length, patiently).toBeGreaterThan(before);
  await expect(page.getByText("Speaking. Talk to interrupt.")).toBeVisible(patiently);
  expect(await sounding()).toBe(1);

  heard.push("No, in Oslo.");
  await expect.poll(sounding, patiently).toBe(0);
  await expect(page.locator(".said:not(.unsent)", { hasText: "No, in Oslo." })).toBeVisible();
  finish();
  await expect.poll(sounding, patiently).toBe(1);
  expect(JSON.stringify(chela.model.requests[1].messages.at(-1))).toContain("No, in Oslo.");

  heard.push("Stop!");
  await expect(
    page
      .locator(".thread")
      .getByText(/^Stopped/)
      .first(),
  ).toBeVisible(patiently);
  expect(await sounding()).toBe(0);
  expect(said).toEqual(["It is sunny.", "Rain in Oslo."]);
  await page.getByRole("button", { name: "End", exact: true }).click();
  await expect.poll(() => page.evaluate(() => microphone.active)).toBe(false);
  server.close().closeAllConnections();
});
