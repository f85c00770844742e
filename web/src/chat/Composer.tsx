import { ArrowUp, ListTodo, Mic, Paperclip, Square, X } from "lucide-react";
import { type KeyboardEvent, useLayoutEffect, useRef, useState } from "react";
import { api, atLeast, type Schemas } from "../api";
import { useStore } from "../store";
import { Button, IconButton, reason, toast } from "../ui/kit";
import { drafts, extras, handsFree, restoreDraft, setDraft, setExtras } from "./drafts";
import { dataURL } from "./files";
import { t } from "./words";

const modes = ["read-only", "ask", "workspace", "full"] as const;
const isPicture = (file: File) => /^image\/(png|jpeg|gif|webp)$/.test(file.type);
const encode = async (file: File) => (await dataURL(file)).replace(/^data:.*?base64,/, "");

interface Props {
  /** Empty for a conversation that has yet to be made. */
  id: string;
  /** The name under which what is typed is kept. */
  draft?: string;
  busy: boolean;
  submit(message: Schemas["SendRequest"]): Promise<void>;
}

export function Composer({ id, draft = id, busy, submit }: Props) {
  const text = useStore(drafts)[draft] ?? "";
  const { files = [], planning = false } = useStore(extras)[draft] ?? {};
  const talking = useStore(handsFree) === id;
  const setFiles = (files: File[]) => setExtras(draft, { files });
  const [sending, setSending] = useState(false);
  const [picked, pick] = useState(0);
  const box = useRef<HTMLTextAreaElement>(null);
  const chooser = useRef<HTMLInputElement>(null);
  const controls = api.useQuery("get", "/api/conversations/{id}/controls", { params: { path: { id } } }, { enabled: id !== "" }).data;
  const typed = /^\/(\S*)$/.exec(text)?.[1]?.toLowerCase();
  const offers = (controls?.commands ?? [])
    .filter(({ name }) => typed !== undefined && name.toLowerCase().startsWith(typed))
    .sort((a, b) => Number(b.name === typed) - Number(a.name === typed)) // or Enter would turn /mode into /model
    .slice(0, 8);
  const models = controls?.models ?? [];

  // biome-ignore lint/correctness/useExhaustiveDependencies: the height follows the text
  useLayoutEffect(() => {
    if (!box.current) return;
    box.current.style.height = "auto";
    box.current.style.height = `${box.current.scrollHeight}px`;
  }, [text]);

  function attach(more: FileList | null) {
    const all = [...files, ...(more ?? [])];
    if (all.length > 10 || all.reduce((sum, file) => sum + file.size, 0) > 7e6) toast(t("A message holds up to 10 files and 7 MB."), true);
    else setFiles(all);
  }

  async function sendTyped() {
    if (sending || (!text.trim() && files.length === 0)) return;
    setSending(true);
    setDraft(draft, "");
    setExtras(draft, { files: [], planning: false });
    try {
      await submit({
        text: planning ? `/plan ${text.trim() || t("Plan")}` : text,
        images: await Promise.all(files.filter(isPicture).map(encode)),
        files: await Promise.all(files.filter((file) => !isPicture(file)).map(async (file) => ({ name: file.name, data: await encode(file) }))),
      });
    } catch (error) {
      restoreDraft(draft, text);
      setExtras(draft, { files, planning });
      toast(reason(error), true);
    }
    setSending(false);
  }

  function complete(name: string) {
    setDraft(draft, `/${name} `);
    box.current?.focus();
  }

  function key(event: KeyboardEvent) {
    if (event.nativeEvent.isComposing || event.keyCode === 229) return; // Enter picks a candidate of an input method
    const offer = offers[picked];
    const enter = event.key === "Enter" && !event.shiftKey && (event.ctrlKey || event.metaKey || !matchMedia("(pointer: coarse)").matches);
    if (offer && (event.key === "ArrowDown" || event.key === "ArrowUp"))
      pick((picked + (event.key === "ArrowUp" ? offers.length - 1 : 1)) % offers.length);
    else if (offer && offer.name !== typed && (enter || (event.key === "Tab" && !event.shiftKey))) complete(offer.name);
    else if (enter) sendTyped();
    else return;
    event.preventDefault();
  }

  return (
    <form
      className="composer"
      onSubmit={(event) => {
        event.preventDefault();
        sendTyped();
      }}
      onDragOver={(event) => event.preventDefault()}
      onDrop={(event) => {
        if (event.dataTransfer.files.length > 0) event.preventDefault();
        attach(event.dataTransfer.files);
      }}
    >
      {offers.length > 0 && (
        <div className="offers" id="offers" role="listbox" aria-label={t("Commands")}>
          {offers.map(({ name, help }, i) => (
            <button
              key={name}
              type="button"
              id={`offer-${i}`}
              role="option"
              aria-selected={i === picked}
              tabIndex={-1}
              onClick={() => complete(name)}
            >
              <b>/{name}</b> <small className="clip">{help}</small>
            </button>
          ))}
        </div>
      )}
      {files.length > 0 && (
        <div className="row">
          {files.map((file, i) => (
            // biome-ignore lint/suspicious/noArrayIndexKey: two may have one name
            <Button key={i} icon={X} aria-label={t("Remove {name}", { name: file.name })} onClick={() => setFiles(files.toSpliced(i, 1))}>
              {file.name}
            </Button>
          ))}
        </div>
      )}
      <textarea
        ref={box}
        rows={1}
        value={text}
        // biome-ignore lint/a11y/noAutofocus: typing is what this page is for, except where that raises a keyboard
        autoFocus={!matchMedia("(pointer: coarse)").matches}
        aria-label={t("Message")}
        aria-controls={offers.length > 0 ? "offers" : undefined}
        aria-activedescendant={offers.length > 0 ? `offer-${picked}` : undefined}
        placeholder={t(busy ? "Write to steer it" : "Write a message, or / for commands")}
        onChange={(event) => {
          setDraft(draft, event.target.value);
          pick(0);
        }}
        onKeyDown={key}
        onPaste={(event) => event.clipboardData.getData("text/plain") || attach(event.clipboardData.files)}
      />
      <div className="row nowrap">
        <input
          ref={chooser}
          type="file"
          multiple
          hidden
          onChange={(event) => {
            attach(event.target.files);
            event.target.value = "";
          }}
        />
        <IconButton icon={Paperclip} label={t("Attach files")} onClick={() => chooser.current?.click()} />
        <Button
          look="quiet"
          icon={ListTodo}
          aria-pressed={planning}
          title={t("Only read, and answer with a plan")}
          onClick={() => setExtras(draft, { planning: !planning })}
        >
          {t("Plan")}
        </Button>
        {controls && atLeast("owner") && (
          <select aria-label={t("Mode")} value={controls.mode} disabled={busy} onChange={(event) => submit({ text: `/mode ${event.target.value}` })}>
            {modes.map((mode) => (
              <option key={mode} value={mode}>
                {t(mode)}
              </option>
            ))}
          </select>
        )}
        {models.length > 1 && atLeast("admin") && (
          <select
            aria-label={t("Model")}
            value={controls?.model || (models.includes("auto") ? "auto" : "default")}
            onChange={(event) => submit({ text: `/model ${event.target.value}` })}
          >
            {models.map((name) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        )}
        <span className="grow" />
        {!talking && atLeast("member") && <IconButton icon={Mic} label={t("Talk hands-free")} onClick={() => handsFree.set(id)} />}
        {busy && <IconButton look="plain" icon={Square} label={t("Stop")} onClick={() => submit({ text: "/stop" })} />}
        <IconButton type="submit" look="primary" icon={ArrowUp} label={t("Send")} disabled={sending || (!text.trim() && files.length === 0)} />
      </div>
    </form>
  );
}
