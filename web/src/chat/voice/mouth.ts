import { body, http } from "../../api";
import type { Store } from "../../store";
import type { Event, View } from "../follow";

/** Reads aloud what is written in a conversation from now on, each sentence as soon as it is finished. */
export function mouth(view: Store<View>, signal: AbortSignal, on: { playing(now: boolean): void; failed(error: unknown): void; approval: string }) {
  const context = new AudioContext();
  const playing = new Set<AudioBufferSourceNode>();
  const latest = () => view.get().events?.at(-1)?.seq ?? 0;
  /** The last event dealt with, how far the next text is said, and how much of that text was looked at. */
  let place = { seq: latest(), from: 0, seen: "", skip: false };
  let free = 0;
  let working = false;

  const textOf = ({ reply, end, approval }: Event) =>
    reply?.message.blocks?.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("") ??
    (approval ? on.approval : end?.outcome === "failed" ? end.text : "");

  /** Says one sentence, and reports whether there may be another. */
  async function step() {
    const here = place;
    const { events = [], draft } = view.get();
    const stored = events.find((event) => event.seq && event.seq > here.seq && (event.reply || event.end || event.approval));
    const text = stored ? textOf(stored) : draft.text;
    if (!text.startsWith(here.seen)) Object.assign(here, { from: 0, seen: "" }); // the model began again
    if (!stored && (here.skip || !/[.!?।]\S{0,3}\s|[。！？\n]/.test(text.slice(Math.max(here.seen.length - 4, 0))))) return false;
    if (!stored && text === here.seen) return false;
    const request = { text, from: here.from, one: true, growing: !stored };
    const said = text && !here.skip ? await body(http.POST("/api/voice/say", { body: request, signal })).catch(on.failed) : undefined;
    const buffer = said?.audio && (await context.decodeAudioData(Uint8Array.from(atob(said.audio), (c) => c.charCodeAt(0)).buffer));
    if (here !== place) return true;
    if (buffer) play(buffer);
    Object.assign(here, { from: said?.next ?? 0, seen: said?.more ? "" : text, skip: !said });
    if (stored && !said?.more) place = { seq: stored.seq ?? 0, from: 0, seen: "", skip: false };
    return true;
  }

  function play(buffer: AudioBuffer) {
    const source = new AudioBufferSourceNode(context, { buffer });
    free = Math.max(free, context.currentTime);
    source.connect(context.destination);
    source.start(free);
    free += buffer.duration + 0.15;
    source.onended = () => [playing.delete(source), on.playing(playing.size > 0), work()];
    playing.add(source);
    on.playing(true);
  }

  /** It keeps two sentences ahead, as the rest may never be wanted. */
  async function work() {
    if (working) return;
    working = true;
    try {
      while (!signal.aborted && playing.size < 3 && (await step()));
    } catch (error) {
      hush();
      on.failed(error);
    }
    working = false;
  }

  /** Drops all that is written so far, and the rest of the reply that is being written. */
  function hush() {
    place = { seq: latest(), from: 0, seen: "", skip: view.get().draft.text !== "" };
    for (const source of playing) source.stop();
    free = 0;
  }

  const leave = view.subscribe(work);
  signal.addEventListener("abort", () => [leave(), context.close()]);
  return { hush, pause: () => context.suspend(), resume: () => signal.aborted || context.resume() };
}
