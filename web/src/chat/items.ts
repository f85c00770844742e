import type { Schemas } from "../api";
import type { Event } from "./follow";

/** A tool call, with what has become of it. */
export interface Step {
  id: string;
  name: string;
  args: string;
  call?: Schemas["Call"];
  result?: Schemas["Result"];
}

/** An event that the chat shows. A reply carries its calls, and an end says whether its text was shown as a reply. */
export interface Item {
  event: Event;
  steps: Step[];
  said?: boolean;
  /** It stands for a run of messages that were erased. */
  erased?: boolean;
}

/** Folds a run of events, which may start in the middle of a turn, into what the chat shows. */
export function fold(events: Event[], busy: boolean) {
  const items: Item[] = [];
  const open = new Map<string, Step>();
  let approval: Schemas["Approval"] | undefined;
  let planned = false;
  let said = false;
  for (const event of events) {
    const item: Item = { event, steps: [] };
    for (const block of event.reply?.message.blocks ?? []) {
      if (block.type !== "call") continue;
      const step = { id: block.id ?? "", name: block.name ?? "", args: block.args ?? "" };
      item.steps.push(step);
      open.set(step.id, step);
    }
    const step = open.get((event.call ?? event.result)?.id ?? "");
    if (step) Object.assign(step, event.call ? { call: event.call, name: event.call.name } : { result: event.result });
    if (event.approval || event.decision || event.end) approval = event.approval;
    if (event.start || event.reply || event.end) busy = !event.end;
    if (event.message) planned = event.message.retry ? planned : !!event.message.plan;
    if (event.settings?.reset) planned = false;
    if (event.end) item.said = said;
    if (event.reply || event.end) said = !!event.reply && item.steps.length === 0;
    if (event.message || event.reply || event.end || event.notice || event.compaction || event.recall) items.push(item);
    else if (event.kind === "message" && !items.at(-1)?.erased) items.push({ ...item, erased: true });
  }
  return { items, approval, busy, planned };
}
