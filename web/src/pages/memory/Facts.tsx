import { keepPreviousData } from "@tanstack/react-query";
import { BookOpen, Pencil, Pin, PinOff, Plus } from "lucide-react";
import { useState } from "react";
import { Link, useLocation } from "wouter";
import { api, atLeast, http, type Schemas } from "../../api";
import { Badge, Button, confirm, Dialog, Empty, Field, Loaded, Problem, Section, Time, useAction, useSettled } from "../../ui/kit";
import { count, moment } from "../../words";
import { Proposals, Unreviewed, Verdict } from "./Proposals";
import { Form, Held, keyOf, Options, Rows, Search, useForm, useHolder, Whose } from "./shared";
import { NothingFound, plain, Share } from "./Wiki";
import { t } from "./words";

type Entry = Schemas["Entry"];

const buckets = {
  identity: "Identity",
  preferences: "Preferences",
  values: "Values",
  rules: "Rules",
  projects: "Projects",
  commitments: "Commitments",
  workflows: "Workflows",
  "tool quirks": "Tool quirks",
  "failure modes": "Failure modes",
  other: "Other",
  note: "Notes",
} as const;
const kinds = { fact: "Fact", note: "Note", turn: "Conversation", options: "Conversation", page: "Page", source: "Document" } as const;

const bucketOf = ({ kind, bucket = "" }: Entry) => (kind === "note" ? "note" : bucket in buckets ? bucket : "other");
const lapsed = ({ until }: Entry) => !!until && new Date(until) < new Date();
const waits = (entry: Entry) => !!entry.untrusted && !entry.archived && (entry.kind === "fact" || entry.kind === "note");

export function Facts() {
  const [typed, setTyped] = useState("");
  const [adding, setAdding] = useState(false);
  const [opened, open] = useState("");
  const query = useSettled(typed.trim());
  const holder = useHolder();
  return (
    <>
      <div className="row toolbar">
        <Search label={t("Search facts, pages and conversations")} value={typed} onChange={setTyped} />
        <Whose agent />
        <Button look="primary" icon={Plus} onClick={() => setAdding(true)}>
          {t("Remember")}
        </Button>
      </div>
      {query ? <Found key={keyOf(holder)} query={query} open={open} /> : <Known open={open} />}
      {adding && (
        <Dialog title={t("Remember")} onClose={() => setAdding(false)}>
          <FactForm onDone={() => setAdding(false)} />
        </Dialog>
      )}
      {opened && <Opened id={opened} onClose={() => open("")} />}
    </>
  );
}

function Known({ open }: { open(id: string): void }) {
  const [only, setOnly] = useState("");
  const entries = api.useQuery("get", "/api/memory", {
    params: { query: { ...useHolder(), kinds: ["fact", "note"], past: true, limit: 10000 } },
    querySerializer: { array: { style: "form", explode: false } },
  });
  return (
    <>
      <Proposals />
      <Loaded query={entries}>
        {(all) => {
          const present = (all ?? []).filter((entry) => !entry.id?.includes("~") && (!waits(entry) || lapsed(entry)));
          const groups = Object.entries({ ...buckets, archived: "Archived" } as const)
            .map(([key, name]) => ({
              key,
              name: t(name),
              rows: present.filter((entry) => (entry.archived || lapsed(entry) ? "archived" : bucketOf(entry)) === key),
            }))
            .filter(({ rows }) => rows.length);
          const chosen = groups.find(({ key }) => key === only);
          if (!groups.length) {
            return (
              <Empty icon={BookOpen} title={t("Nothing is remembered yet")}>
                {t("Chela picks up facts as you chat. You can also say “remember that…”, or add one here.")}
              </Empty>
            );
          }
          return (
            <>
              <fieldset className="row chips" aria-label={t("Show")}>
                <Button look="quiet" aria-pressed={!chosen} onClick={() => setOnly("")}>
                  {t("Everything")}
                </Button>
                {groups.map(({ key, name, rows }) => (
                  <Button key={key} look="quiet" aria-pressed={key === only} onClick={() => setOnly(key)}>
                    {name} <small>{count(rows.length)}</small>
                  </Button>
                ))}
              </fieldset>
              {(chosen ? [chosen] : groups.filter(({ key }) => key !== "archived")).map(({ key, name, rows }) => (
                <Section key={key + only} title={name}>
                  <Rows of={rows.toSorted((a, b) => Number(!!b.pinned) - Number(!!a.pinned))} step={chosen ? 60 : 10}>
                    {(entry) => <Row key={`${entry.owner} ${entry.id}`} entry={entry} onOpen={() => open(entry.id ?? "")} />}
                  </Rows>
                </Section>
              ))}
            </>
          );
        }}
      </Loaded>
    </>
  );
}

function Found({ query, open }: { query: string; open(id: string): void }) {
  const [, navigate] = useLocation();
  const found = api.useQuery(
    "post",
    "/api/memory/search",
    { body: { ...useHolder(), query, limit: 50, past: true } },
    { placeholderData: keepPreviousData },
  );
  const follow = ({ kind, id = "" }: Entry) =>
    kind === "page" ? navigate(`/memory/wiki/${id}`) : kind === "source" ? navigate(`/memory/sources/${id}`) : open(id.split("~")[0] ?? id);
  return (
    <Loaded query={found}>
      {({ hits }) =>
        hits?.length ? (
          <Rows of={hits} step={50}>
            {(hit) => <Row key={`${hit.owner} ${hit.id}`} entry={hit} kind onOpen={() => follow(hit)} />}
          </Rows>
        ) : (
          <NothingFound />
        )
      }
    </Loaded>
  );
}

function Row({ entry, kind, onOpen }: { entry: Entry; kind?: boolean; onOpen(): void }) {
  return (
    <li className="row opens">
      <button type="button" className="opener brief" onClick={onOpen}>
        {entry.title && <strong>{entry.title} </strong>}
        {plain(entry.text.slice(0, 600))}
      </button>
      <small className="row">
        {kind && <Badge>{t(kinds[entry.kind ?? "note"])}</Badge>}
        {waits(entry) && <Unreviewed />}
        <Marks entry={entry} />
      </small>
    </li>
  );
}

const Marks = ({ entry }: { entry: Entry }) => (
  <>
    {entry.pinned && <Badge tone="good">{t("Pinned")}</Badge>}
    {entry.owner === "shared" && <Badge>{t("Shared")}</Badge>}
    {entry.archived ? <Badge>{t("Archived")}</Badge> : lapsed(entry) && <Badge>{t("No longer true")}</Badge>}
    {entry.time && <Time at={entry.time} />}
  </>
);

function Opened({ id, onClose }: { id: string; onClose(): void }) {
  const params = { path: { id }, query: useHolder() };
  const [editing, setEditing] = useState(false);
  const shown = api.useQuery("get", "/api/facts/{id}", { params });
  const mark = useAction((verb: "pin" | "unpin" | "restore") => http.POST("/api/facts/{id}/{verb}", { params: { ...params, path: { id, verb } } }));
  const forget = useAction(() => http.DELETE("/api/facts/{id}", { params }), { done: onClose, inline: true });
  const question = t("Forget this, its earlier versions and the remembered messages that say the same? Their turns leave the conversations too.");
  const kind = shown.data?.entry.kind ?? "fact";
  return (
    <Dialog title={t(kinds[kind])} onClose={onClose}>
      <Loaded query={shown}>
        {({ entry, versions, conversation }) =>
          editing ? (
            <FactForm old={entry} onDone={() => setEditing(false)} />
          ) : (
            <>
              <p className="pre">{entry.text}</p>
              <small className="row spaced">
                {entry.owner !== "shared" && <Held />}
                <Marks entry={entry} />
                {entry.author && <span>{t("By {name}", { name: entry.author })}</span>}
                {entry.confidence && <span>{t("Trust {n}%", { n: Math.round(entry.confidence * 100) })}</span>}
                {conversation ? (
                  <Link href={`/chat/${conversation}`}>{t("Open the conversation")}</Link>
                ) : (
                  entry.source && (
                    <span>{entry.source === "consolidation" ? t("Merged from several facts") : t("From {source}", { source: entry.source })}</span>
                  )
                )}
              </small>
              {waits(entry) && <Verdict entry={entry} />}
              <div className="row">
                {(kind === "fact" || kind === "note") && (
                  <>
                    <Button icon={Pencil} onClick={() => setEditing(true)}>
                      {t("Correct")}
                    </Button>
                    <Button icon={entry.pinned ? PinOff : Pin} onClick={() => mark.mutate(entry.pinned ? "unpin" : "pin")}>
                      {t(entry.pinned ? "Unpin" : "Pin")}
                    </Button>
                  </>
                )}
                {entry.archived && <Button onClick={() => mark.mutate("restore")}>{t("Restore")}</Button>}
                <Button look="danger" onClick={async () => (await confirm(question, t("Forget"))) && forget.mutate()}>
                  {t("Forget")}
                </Button>
              </div>
              <Problem error={forget.error} />
              {versions && <h3>{t("History")}</h3>}
              <Rows of={versions ?? []}>
                {(old) => (
                  <li key={old.id}>
                    <p className="pre">{old.text}</p>
                    <small>{t("Until {time}", { time: moment(old.until ?? "") })}</small>
                  </li>
                )}
              </Rows>
            </>
          )
        }
      </Loaded>
    </Dialog>
  );
}

function FactForm({ old, onDone }: { old?: Entry; onDone(): void }) {
  const query = useHolder();
  const [{ text, bucket, due }, bind] = useForm({ text: old?.text ?? "", bucket: old ? bucketOf(old) : "preferences", due: "" });
  const [shared, setShared] = useState(false);
  const at = due && bucket === "commitments" ? new Date(due).toISOString() : undefined;
  const save = useAction(() => http.POST("/api/facts", { params: { query }, body: { text, bucket, shared, due: at, replaces: old?.id } }), {
    done: onDone,
    inline: true,
  });
  return (
    <Form action={save} onCancel={onDone}>
      <Field label={t("What to remember")} hint={t("A fact is one sentence. A longer text goes under Notes.")}>
        <textarea required rows={bucket === "note" ? 8 : 3} {...bind("text")} />
      </Field>
      <Field label={t("Category")}>
        <select disabled={old?.kind === "note"} {...bind("bucket")}>
          <Options of={Object.entries(buckets).map(([key, name]) => [key, t(name)])} />
        </select>
      </Field>
      {bucket === "commitments" && (
        <Field label={t("Remind me at")}>
          <input type="datetime-local" {...bind("due")} />
        </Field>
      )}
      {!old && atLeast("admin") && <Share value={shared} onChange={setShared} />}
    </Form>
  );
}
