import { keepPreviousData } from "@tanstack/react-query";
import { BookOpen, Plus, SearchX } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Link, useLocation } from "wouter";
import { ApiError, api, atLeast, body, http, type Schemas } from "../../api";
import { Code } from "../../ui/Code";
import { Badge, Button, Dialog, Empty, Field, Loaded, Time, useAction, useSettled } from "../../ui/kit";
import { Unreviewed } from "./Proposals";
import { Check, Form, Held, keyOf, Rows, Search, useForm, useHolder, Whose } from "./shared";
import { t } from "./words";

export const layers = { identity: "Always in mind, first", core: "Always in mind", context: "Recalled when relevant", deep: "Background" } as const;

export const useAtlas = () => api.useQuery("get", "/api/wiki", { params: { query: useHolder() } });

/** A page's text without the marks of its links and citations. */
export const plain = (text: string) => text.replace(/\[\[|\]\]| ?\[c[a-z2-7]{10}\]/g, "");

export const Share = (props: { value: boolean; onChange(value: boolean): void }) => (
  <div className="row between">
    <Check label={t("Share with everyone who talks to Chela")} {...props} />
    {!props.value && <Held />}
  </div>
);

export const NoPages = () => (
  <Empty icon={BookOpen} title={t("The wiki has no pages yet")}>
    <p>{t("Write one, or add a document and Chela writes linked pages about it.")}</p>
    <Link href="/memory/sources">{t("Add a document")}</Link>
  </Empty>
);

/** A row that leads to a page or a document. */
export function ItemRow({ item, note, children }: { item: Schemas["Item"]; note?: string; children?: ReactNode }) {
  return (
    <li className="row opens">
      <Link className="opener" href={`/memory/${item.kind === "page" ? "wiki" : "sources"}/${item.id}`}>
        <strong>{item.title}</strong>
        {note && <small className="brief">{note}</small>}
      </Link>
      <small className="row">
        {item.shared && <Badge>{t("Shared")}</Badge>}
        {(item.layer === "identity" || item.layer === "core") && <Badge tone="good">{t("Always in mind")}</Badge>}
        {children}
      </small>
    </li>
  );
}

export const NothingFound = () => (
  <Empty icon={SearchX} title={t("Nothing was found")}>
    {t("Try other words.")}
  </Empty>
);

function Found({ text }: { text: string }) {
  const params = { path: { action: "search" }, query: useHolder() } as const;
  const found = api.useQuery("post", "/api/wiki/{action}", { params, body: { text } }, { placeholderData: keepPreviousData });
  const titled = (useAtlas().data?.pages ?? []).filter(({ title }) => title.toLowerCase().includes(text.toLowerCase()));
  return (
    <Loaded query={found}>
      {({ items }) => {
        const hits = [...(items ?? []), ...titled.filter(({ id }) => !items?.some((item) => item.id === id))];
        if (!hits.length) return <NothingFound />;
        return (
          <Rows of={hits}>
            {(item) => (
              <ItemRow key={item.id} item={item} note={item.note}>
                {item.kind === "source" && <Badge>{t("Document")}</Badge>}
              </ItemRow>
            )}
          </Rows>
        );
      }}
    </Loaded>
  );
}

export function Pages() {
  const [typed, setTyped] = useState("");
  const [writing, setWriting] = useState(false);
  const text = useSettled(typed.trim());
  const atlas = useAtlas();
  const holder = useHolder();
  return (
    <>
      <div className="row toolbar">
        <Search label={t("Search the wiki")} value={typed} onChange={setTyped} />
        <Whose agent />
        <Button look="primary" icon={Plus} onClick={() => setWriting(true)}>
          {t("New page")}
        </Button>
      </div>
      <div className="stack">
        {text ? (
          <Found key={keyOf(holder)} text={text} />
        ) : (
          <Loaded query={atlas}>
            {({ pages }) =>
              pages?.length ? (
                <Rows of={pages}>
                  {(page) => (
                    <ItemRow key={page.id} item={page}>
                      {page.untrusted && <Unreviewed />}
                      <Time at={page.updated} />
                    </ItemRow>
                  )}
                </Rows>
              ) : (
                <NoPages />
              )
            }
          </Loaded>
        )}
      </div>
      {writing && <Editor onClose={() => setWriting(false)} />}
    </>
  );
}

/** What was typed in an editor that closed without Save or Cancel, as by a stray Escape. */
const drafts = new Map<string, { title: string; text: string; base?: string }>();

/** Writes a new page, or rewrites one. `start` is what the form holds at first, if that is not the page. */
export function Editor({ page, start, onClose }: { page?: Schemas["Article"]; start?: { title?: string; text?: string }; onClose(): void }) {
  const holder = useHolder();
  const [, navigate] = useLocation();
  const key = `${keyOf(holder)} ${page?.id ?? start?.title ?? ""}`;
  const draft = start?.text ? undefined : drafts.get(key);
  const [{ title, text }, bind] = useForm<"title" | "text">({ title: page?.title ?? "", text: page?.text ?? "", ...start, ...draft });
  const [shared, setShared] = useState(!!page?.shared);
  const [base, setBase] = useState(draft?.base ?? page?.text);
  const [clashed, setClashed] = useState(false);
  function leave(keep = false) {
    if (keep) drafts.set(key, { title, text, base });
    else drafts.delete(key);
    onClose();
  }
  async function write() {
    try {
      return await body(http.PUT("/api/wiki/page", { params: { query: { ...holder, name: title } }, body: { id: page?.id, text, base, shared } }));
    } catch (error) {
      if (!page || !(error instanceof ApiError) || error.status !== 409) throw error;
      setBase((await body(http.GET("/api/wiki/page", { params: { query: { ...holder, name: page.id } } }))).text);
      setClashed(true);
    }
  }
  const save = useAction(write, {
    inline: true,
    done(saved) {
      if (saved) leave();
      if (saved && saved.id !== page?.id) navigate(`/memory/wiki/${saved.id}`);
    },
  });
  return (
    <Dialog wide title={page?.title ?? t("New page")} onClose={() => leave(text !== (base ?? ""))}>
      <Form action={save} onCancel={() => leave()}>
        {!page && (
          <Field label={t("Title")}>
            <input required {...bind("title")} />
          </Field>
        )}
        <Field label={t("Text")} hint={t("Markdown. Link to a page with [[Title]].")}>
          <textarea required className="mono" rows={clashed ? 8 : 14} {...bind("text")} />
        </Field>
        {!page && atLeast("admin") && <Share value={shared} onChange={setShared} />}
        {clashed && (
          <>
            <p className="problem" role="alert">
              {t(
                "Someone changed this page while you were editing. It now reads as below. Copy what you want to keep into your text, then save again.",
              )}
            </p>
            <Code text={base ?? ""} />
          </>
        )}
      </Form>
    </Dialog>
  );
}
