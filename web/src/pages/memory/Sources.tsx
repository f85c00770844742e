import { CircleCheck, FileText, Plus, Trash2 } from "lucide-react";
import { useState } from "react";
import { api, atLeast, body, http, type Schemas } from "../../api";
import { dataURL } from "../../chat/files";
import { Badge, Button, confirm, Dialog, Empty, Field, IconButton, Loaded, Problem, Time, useAction } from "../../ui/kit";
import { Check, Form, Rows, useHolder, Whose } from "./shared";
import { ItemRow, Share, useAtlas } from "./Wiki";
import { finding, t } from "./words";

function useWiki() {
  const holder = useHolder();
  return (action: "ingest" | "compile" | "delete", request: Schemas["Request"], batches?: number) =>
    body(http.POST("/api/wiki/{action}", { params: { path: { action }, query: { ...holder, batches } }, body: request }));
}

export function Sources() {
  const wiki = useWiki();
  const atlas = useAtlas();
  const [adding, setAdding] = useState(false);
  const compile = useAction((shared?: boolean) => wiki("compile", { shared }), { inline: true });
  const remove = useAction(({ id, shared }: Schemas["Item"]) => wiki("delete", { name: id, shared }));
  const pending = atlas.data?.sources?.find((source) => source.pending);
  return (
    <>
      <div className="row end">
        <Whose agent />
        {pending && (
          <Button disabled={compile.isPending} onClick={() => compile.mutate(pending.shared)}>
            {t(compile.isPending ? "Working…" : "Write pages from the rest")}
          </Button>
        )}
        <Button look="primary" icon={Plus} onClick={() => setAdding(true)}>
          {t("Add a document")}
        </Button>
      </div>
      <Problem
        error={compile.error ?? (pending && compile.data?.failed && t("The model made no pages of some passages. They can still be searched."))}
      />
      <Loaded query={atlas}>
        {({ sources }) => (
          <div className="stack">
            {!sources?.length && (
              <Empty icon={FileText} title={t("No documents yet")}>
                {t("Add a web page, or a PDF, Word, Excel or text file. Chela can then answer from it.")}
              </Empty>
            )}
            <Rows of={sources ?? []}>
              {(source) => (
                <ItemRow key={source.id} item={source} note={t("Passages: {n}", { n: source.passages })}>
                  {source.pending > 0 && <Badge tone="warn">{t("{n} not yet in pages", { n: source.pending })}</Badge>}
                  <Time at={source.read} />
                  <IconButton
                    icon={Trash2}
                    label={t("Delete")}
                    onClick={async () =>
                      (await confirm(t("Delete “{title}”? Pages keep what they say of it.", { title: source.title }), t("Delete"))) &&
                      remove.mutate(source)
                    }
                  />
                </ItemRow>
              )}
            </Rows>
          </div>
        )}
      </Loaded>
      {adding && <Ingest compile={compile.mutate} onClose={() => setAdding(false)} />}
    </>
  );
}

function Ingest({ compile, onClose }: { compile(shared: boolean): void; onClose(): void }) {
  const wiki = useWiki();
  const holder = useHolder();
  const atlas = useAtlas();
  const [file, setFile] = useState<File>();
  const [name, setName] = useState("");
  const [shared, setShared] = useState(false);
  const [compiled, setCompiled] = useState(true);
  async function add() {
    if (file && file.size > 7e6) throw new Error(t("A file can have 7 MB here. For a larger one, give its path."));
    if (file && atlas.data?.sources?.some((source) => source.title === file.name && !!source.shared === shared)) {
      if (!(await confirm(t("There is a document “{title}” already. This file would take its place.", { title: file.name }), t("Replace")))) return;
    }
    const { items, failed } = file
      ? await body(
          http.POST("/api/wiki/upload", {
            params: { query: { ...holder, shared } },
            body: { name: file.name, data: (await dataURL(file)).split(",")[1] ?? "" },
          }),
        )
      : await wiki("ingest", { name, shared }, -1);
    if (compiled) compile(shared);
    if (failed) throw new Error(items?.flatMap(({ title, note }) => (note?.startsWith("left out") ? `${title}: ${note}` : [])).join("\n"));
    onClose();
  }
  return (
    <Dialog title={t("Add a document")} onClose={onClose}>
      <Form action={useAction(add, { inline: true })} onCancel={onClose}>
        <Field label={t("A file from this device")}>
          <input type="file" onChange={(e) => setFile(e.target.files?.[0])} />
        </Field>
        <Field label={t("Or a web address, or a path on Chela's machine")}>
          <input required disabled={!!file} placeholder="https://" value={name} onChange={(e) => setName(e.target.value)} />
        </Field>
        <Check label={t("Have the model write pages about it")} value={compiled} onChange={setCompiled} />
        {atLeast("admin") && <Share value={shared} onChange={setShared} />}
      </Form>
    </Dialog>
  );
}

export function Checks() {
  const lint = api.useQuery("post", "/api/wiki/{action}", { params: { path: { action: "lint" }, query: useHolder() }, body: {} });
  return (
    <div className="stack">
      <div className="row end">
        <Whose agent />
      </div>
      <Loaded query={lint}>
        {({ items }) =>
          items?.length ? (
            <Rows of={items}>{(item, i) => <ItemRow key={i} item={item} note={finding(item.note ?? "")} />}</Rows>
          ) : (
            <Empty icon={CircleCheck} title={t("Nothing to mend")}>
              {t("Broken links, lone pages, duplicates and stale documents would show here.")}
            </Empty>
          )
        }
      </Loaded>
    </div>
  );
}
