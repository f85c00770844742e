import { store, stored } from "../store";

/** What was typed and not sent, by conversation. */
export const drafts = stored<Record<string, string>>("drafts", {});

/** What goes with a draft. It lasts as long as the page. */
export const extras = store<Record<string, { files?: File[]; planning?: boolean } | undefined>>({});

/** The conversation that the microphone is on in, if any. */
export const handsFree = store("");

export function setDraft(id: string, text: string) {
  const { [id]: _, ...others } = drafts.get();
  drafts.set(text ? { ...others, [id]: text } : others);
}

export const setExtras = (id: string, change: { files?: File[]; planning?: boolean }) =>
  extras.set({ ...extras.get(), [id]: { ...extras.get()[id], ...change } });

/** Puts back a text that was not sent, before whatever has been typed since. */
export const restoreDraft = (id: string, text: string) => setDraft(id, [text, drafts.get()[id]].filter(Boolean).join("\n"));

export function moveDraft(from: string, to: string) {
  setDraft(to, drafts.get()[from] ?? "");
  setDraft(from, "");
  extras.set({ ...extras.get(), [to]: extras.get()[from], [from]: undefined });
}
