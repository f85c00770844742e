import { type ReactNode, useLayoutEffect, useRef, useState } from "react";
import { api, isMe, me } from "../../api";
import { store, useStore } from "../../store";
import { Badge, Button, Problem } from "../../ui/kit";
import { words } from "../../words";
import "./shared.css";

const t = words({
  Whose: ["所属", "所屬", "対象"],
  Agent: ["智能体", "代理", "エージェント"],
  "All agents": ["所有智能体", "所有代理", "すべてのエージェント"],
  "Someone who was removed": ["已移除的人", "已移除的人", "削除された人"],
  "Working…": ["处理中…", "處理中…", "処理中…"],
  You: ["你", "你", "あなた"],
  "Group {name}": ["群组 {name}", "群組 {name}", "グループ {name}"],
});

/** It outlasts a reload, but is this tab's alone: another tab must not change for whom an open form is saved. */
const holder = store<{ agent: string; owner: string }>(
  JSON.parse(sessionStorage.getItem("chela.holder") ?? "null") ?? {
    agent: me.get().agents?.find((name) => name === "main") ?? me.get().agents?.[0] ?? "main",
    owner: me.get().id,
  },
  (value) => sessionStorage.setItem("chela.holder", JSON.stringify(value)),
);

/** The agent, and the person or room, whose memory and tasks are shown. */
export const useHolder = () => useStore(holder);

/** Tells apart what is kept for each holder. */
export const keyOf = ({ agent, owner }: { agent: string; owner: string }) => `${agent} ${owner}`;

export function useHolders() {
  const { data } = api.useQuery("get", "/api/memory/holders");
  const people = data?.people ?? [];
  const owners = new Map([
    ...people.map(({ id, name }) => [id, isMe(id) ? t("You") : name] as const),
    ...(data?.rooms ?? []).map((id) => [id, t("Group {name}", { name: id.slice(5).replace(":", " ") })] as const),
  ]);
  return { agents: data?.agents ?? [], people, owners };
}

/** Chooses the holder, where there is more than one. */
export function Whose({ agent }: { agent?: boolean }) {
  const now = useHolder();
  const { owners } = useHolders();
  if (owners.size > 0 && !owners.has(now.owner)) owners.set(now.owner, t("Someone who was removed"));
  return (
    <>
      {owners.size > 1 && (
        <select aria-label={t("Whose")} value={now.owner} onChange={(e) => holder.set({ ...now, owner: e.target.value })}>
          <Options of={[...owners]} />
        </select>
      )}
      {agent && <AgentChoice value={now.agent} onChange={(agent) => holder.set({ ...now, agent })} />}
    </>
  );
}

/** Nothing, while there is only one agent. */
export function AgentChoice({ all, value, onChange }: { all?: boolean; value: string; onChange(agent: string): void }) {
  const { agents } = useHolders();
  const names = new Set([...(all ? [""] : []), ...agents, value]); // the chosen one may have been deleted
  if (agents.length === 0 || names.size < (all ? 3 : 2)) return null;
  return (
    <select aria-label={t("Agent")} value={value} onChange={(e) => onChange(e.target.value)}>
      <Options of={[...names].map((name) => [name, name || t("All agents")])} />
    </select>
  );
}

/** Names the holder, unless that is oneself, where there is no Whose to see. */
export function Held() {
  const { owner } = useHolder();
  const name = useHolders().owners.get(owner);
  return !isMe(owner) && <Badge tone="warn">{`${t("Whose")}: ${name ?? t("Someone who was removed")}`}</Badge>;
}

export const Search = ({ label, value, onChange }: { label: string; value: string; onChange(text: string): void }) => (
  <input type="search" aria-label={label} placeholder={label} value={value} onChange={(e) => onChange(e.target.value)} />
);

export const Options = ({ of }: { of: (readonly [value: string, label: string])[] }) =>
  of.map(([value, label]) => (
    <option key={value} value={value}>
      {label}
    </option>
  ));

/** A list that draws its rows some at a time. */
export function Rows<T>({
  of,
  step = 30,
  className = "list",
  children,
}: {
  of: T[];
  step?: number;
  className?: string;
  children(row: T, index: number): ReactNode;
}) {
  const [shown, show] = useState(step);
  return (
    <>
      {of.length > 0 && <ul className={className}>{of.slice(0, shown).map(children)}</ul>}
      {of.length > shown && <Button onClick={() => show(shown * 3)}>{t("Show more")}</Button>}
    </>
  );
}

interface FormProps {
  action: { mutate(): void; isPending: boolean; error: unknown };
  onCancel(): void;
  children: ReactNode;
}

/** Fields above their action's error and buttons. */
export function Form({ action, onCancel, children }: FormProps) {
  const form = useRef<HTMLFormElement>(null);
  useLayoutEffect(() => form.current?.querySelector<HTMLElement>("input, textarea")?.focus(), []);
  return (
    <form
      ref={form}
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        action.mutate();
      }}
    >
      {children}
      <Problem error={action.error} />
      <div className="row end">
        <Button onClick={onCancel}>{t("Cancel")}</Button>
        <Button type="submit" look="primary" disabled={action.isPending}>
          {t(action.isPending ? "Working…" : "Save")}
        </Button>
      </div>
    </form>
  );
}

export const Check = ({ label, value, onChange }: { label: string; value: boolean; onChange(value: boolean): void }) => (
  <label className="row nowrap">
    <input type="checkbox" checked={value} onChange={(e) => onChange(e.target.checked)} />
    {label}
  </label>
);

/** The state of a form of texts, and the properties that tie a control to one of them. */
export function useForm<Name extends string>(initial: Record<Name, string>) {
  const [values, set] = useState(initial);
  const bind = (name: Name) => ({
    value: values[name],
    onChange: ({ target: { value } }: { target: { value: string } }) => set((old) => ({ ...old, [name]: value })),
  });
  return [values, bind] as const;
}

/** Translates the server's own sentences: one that fits a phrase, with anything for each {name}, becomes that phrase's translation. */
export function sentences(phrases: Record<string, readonly [string, string, string]>, value = (text: string, _name: string) => text) {
  const translate = words(phrases);
  const patterns = Object.keys(phrases).map(
    (p) => [p, new RegExp(`^${p.replaceAll("(s)", "s?").replace(/\{(\w+)\}/g, "(?<$1>.*?)")}$`, "s")] as const,
  );
  return (text: string) => {
    for (const [phrase, pattern] of patterns) {
      const found = pattern.exec(text);
      if (!found) continue;
      const values = Object.fromEntries(Object.entries(found.groups ?? {}).map(([name, part]) => [name, value(part, name)]));
      return translate(phrase, values).replace("(s)", values.n === "1" ? "" : "s");
    }
    return text;
  };
}

export const yearUnlessThis = (at: string) => (at.startsWith(String(new Date().getFullYear())) ? undefined : "numeric");
