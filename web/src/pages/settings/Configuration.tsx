import { ArrowLeft } from "lucide-react";
import { useState } from "react";
import { Link, useRoute } from "wouter";
import { api, http, queries, type Schemas } from "../../api";
import { Badge, Button, confirm, Loaded, Problem, reason, Section, toast, useAction } from "../../ui/kit";
import { words } from "../../words";
import { changes, type Draft, type Setting, toDraft } from "./draft";
import { Form } from "./Form";
import { about } from "./labels";

const t = words({
  "All settings": ["全部设置", "所有設定", "すべての設定"],
  Set: ["已设置", "已設定", "設定済み"],
  "Changes count at once, and are saved in {path}. Secrets go to .env beside it, and are never shown again.": [
    "更改立即生效，并保存在 {path}。密钥保存在同一目录的 .env 中，之后不再显示。",
    "變更立即生效，並儲存在 {path}。密鑰儲存在同一目錄的 .env 中，之後不再顯示。",
    "変更はすぐに反映され、{path} に保存されます。シークレットは同じ場所の .env に入り、再表示されません。",
  ],
  "The settings file has a mistake, so the last good settings stay in use.": [
    "设置文件有误，因此仍在使用上一次有效的设置。",
    "設定檔有誤，因此仍在使用上一次有效的設定。",
    "設定ファイルに誤りがあるため、直前の正常な設定を使い続けています。",
  ],
  "Set up step by step": ["按步骤设置", "依步驟設定", "手順に沿って設定"],
  Discard: ["放弃更改", "捨棄變更", "変更を破棄"],
  "Remove {names}, with all that it holds?": ["移除 {names} 及其全部内容？", "移除 {names} 及其所有內容？", "{names} をその内容ごと削除しますか？"],
});

type File = Schemas["ConfigFile"];

const valueIn = (file: File, key: string) => (file.values as Record<string, object> | undefined)?.[key];

export function Configuration() {
  const open = useRoute("/settings/configuration/:key")[1]?.key;
  const [edition, setEdition] = useState(0);
  return (
    <Loaded query={api.useQuery("get", "/api/settings", {}, { gcTime: 0 })}>
      {(file) => {
        const setting = file.keys?.find(({ key }) => key === open);
        return (
          <>
            {file.problem && <Problem error={`${t("The settings file has a mistake, so the last good settings stay in use.")}\n${file.problem}`} />}
            {file.values === undefined ? null : setting ? (
              <Table key={`${open} ${edition}`} setting={setting} file={file} again={() => setEdition(edition + 1)} />
            ) : (
              <>
                <div className="grid">
                  {file.keys?.map(({ key, id }) => (
                    <Link key={key} className="card setting-topic" href={`/settings/configuration/${key}`}>
                      <span className="row between">
                        <strong>{about(id).label}</strong>
                        {Object.keys(valueIn(file, key) ?? {}).length > 0 && <Badge tone="good">{t("Set")}</Badge>}
                      </span>
                      <small>{about(id).help}</small>
                    </Link>
                  ))}
                </div>
                <small>
                  {t("Changes count at once, and are saved in {path}. Secrets go to .env beside it, and are never shown again.", { path: file.path })}
                </small>
              </>
            )}
          </>
        );
      }}
    </Loaded>
  );
}

/** One table of the file. It is compared with the file as it was first shown, so that only what the person changed is sent. */
function Table({ setting, file, again }: { setting: Setting; file: File; again(): void }) {
  const [[saved, version]] = useState(() => [toDraft(setting, valueIn(file, setting.key)), file.version] as const);
  const [draft, setDraft] = useState<Draft | undefined>(saved);
  const pending = changes(setting, [setting.key], saved, draft);
  const save = useAction(
    async () => {
      const names = pending.flatMap((change) => ("value" in change ? [] : (change.path?.join(".").replaceAll(".[", "[") ?? []))).join(", ");
      if (names && !(await confirm(t("Remove {names}, with all that it holds?", { names }), t("Delete")))) return;
      await http.PATCH("/api/settings", { body: { changes: pending, version } });
      await queries.invalidateQueries({ queryKey: ["get", "/api/settings"] });
      toast(t("Saved"));
      again();
    },
    { inline: true },
  );
  const guide = { models: "/welcome", channels: "/settings/chat-apps" }[setting.key];
  return (
    <form className="stack settings" onSubmit={(event) => [event.preventDefault(), save.mutate()]}>
      <Link className="row" href="/settings/configuration">
        <ArrowLeft aria-hidden />
        {t("All settings")}
      </Link>
      <Section
        title={about(setting.id).label}
        actions={
          guide && (
            <Link className="button" href={guide}>
              {t("Set up step by step")}
            </Link>
          )
        }
      >
        <p className="soft">{about(setting.id).help}</p>
        <Form setting={setting} at={setting.key} draft={draft} set={setDraft} fault={save.error ? reason(save.error) : ""} />
      </Section>
      <div className="stack setting-save">
        <Problem error={save.error} />
        <div className="row">
          <Button type="submit" look="primary" disabled={pending.length === 0 || save.isPending}>
            {t("Save")}
          </Button>
          {pending.length > 0 && <Button onClick={again}>{t("Discard")}</Button>}
        </div>
      </div>
    </form>
  );
}
