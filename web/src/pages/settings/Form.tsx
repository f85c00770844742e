import { Plus, Trash2 } from "lucide-react";
import { type ReactNode, useEffect, useRef, useState } from "react";
import { Button, Field, IconButton } from "../../ui/kit";
import { words } from "../../words";
import { type Draft, inner, mask, parts, type Setting } from "./draft";
import { about, choice } from "./labels";

const t = words({
  Default: ["默认", "預設", "既定"],
  Yes: ["是", "是", "はい"],
  No: ["否", "否", "いいえ"],
  "Set. Type to replace it.": ["已设置。输入即可替换。", "已設定。輸入即可取代。", "設定済み（入力で変更）"],
  "One on each line.": ["每行一个。", "每行一個。", "1 行に 1 つ。"],
  "Counts once Chela is restarted.": ["重启 Chela 后生效。", "重新啟動 Chela 後生效。", "Chela の再起動後に反映されます。"],
  "Remove {name}": ["移除 {name}", "移除 {name}", "{name} を削除"],
  "Add to {name}": ["添加到{name}", "新增至{name}", "{name}に追加"],
  "Name to add to {name}": ["要添加到{name}的名称", "要新增至{name}的名稱", "{name}に追加する名前"],
  "More settings": ["更多设置", "更多設定", "その他の設定"],
});

interface Props {
  setting: Setting;
  /** The dotted key, as an error names it. */
  at: string;
  label?: string;
  draft: Draft | undefined;
  set(draft: Draft | undefined): void;
  /** The server's refusal, as "key: problem". */
  fault: string;
}

function Control({ setting, at, label, draft = "", set, fault }: Props) {
  const text = String(draft);
  const [stored] = useState(text);
  const box = useRef<HTMLDivElement>(null);
  const problem = fault.startsWith(`${at}: `) ? fault.slice(at.length + 2) : "";
  useEffect(() => {
    if (!problem) return;
    for (let fold = box.current?.closest("details"); fold; fold = fold.parentElement?.closest("details")) fold.open = true;
    box.current?.querySelector<HTMLElement>("input, select, textarea")?.focus();
  }, [problem]);
  const name = label ?? about(setting.id).label;
  const hidden = setting.secret && text.includes(mask);
  const common = {
    value: hidden ? "" : text,
    placeholder: hidden ? t("Set. Type to replace it.") : setting.default,
    "aria-invalid": problem !== "",
    spellCheck: "false" as const,
    autoCapitalize: "off",
    onChange: (event: { target: { value: string } }) => set(event.target.value || (setting.secret ? stored : "")),
  };
  const options = setting.kind === "switch" ? ["true", "false"] : setting.choices && [...new Set([...setting.choices, text || []].flat())];
  const hint = (
    <>
      {!label && about(setting.id).help} {setting.kind === "list" && t("One on each line.")}{" "}
      {setting.restart && <span className="warn">{t("Counts once Chela is restarted.")}</span>}
      {problem && <b className="bad fault">{problem}</b>}
    </>
  );
  return (
    <div ref={box} className={`setting ${setting.kind === "switch" && !setting.optional ? "switch" : ""}`}>
      <Field label={name} hint={hint}>
        {setting.kind === "switch" && !setting.optional ? (
          <input type="checkbox" checked={(text || setting.default) === "true"} onChange={(event) => set(String(event.target.checked))} />
        ) : options ? (
          <select {...common}>
            <option value="">{t("Default")}</option>
            {options.map((option) => (
              <option key={option} value={option}>
                {setting.kind === "switch" ? t(option === "true" ? "Yes" : "No") : choice(option)}
              </option>
            ))}
          </select>
        ) : setting.kind === "list" ? (
          <textarea rows={2} {...common} />
        ) : (
          <input
            type={setting.secret ? "password" : "text"}
            inputMode={setting.kind === "number" ? "decimal" : undefined}
            autoComplete={setting.secret ? "new-password" : "off"}
            {...common}
          />
        )}
      </Field>
      {(label || hidden) && <IconButton icon={Trash2} label={t("Remove {name}", { name })} onClick={() => set(label ? undefined : "")} />}
    </div>
  );
}

/** Its state at the start only: from then on, the person folds it. */
function Fold({ title, open, children }: { title: ReactNode; open: boolean; children: ReactNode }) {
  const [initially] = useState(open);
  return (
    <details className="setting-fold" open={initially}>
      <summary>{title}</summary>
      <div className="stack">{children}</div>
    </details>
  );
}

/** In a long table, these and the keys that are set come first, and the rest are folded. */
const essential = ["provider", "base_url", "model", "api_key", "url", "args"];

/** The form for any part of the settings, from its description. */
export function Form(props: Props) {
  const { setting, at, draft, set, fault } = props;
  const all = parts(draft);
  const [given] = useState(all);
  const [name, setName] = useState("");
  if (!setting.keys) return <Control {...props} />;
  const put = (key: string) => (part: Draft | undefined) => {
    const next = new Map(all);
    if (part === undefined) next.delete(key);
    else next.set(key, part);
    set(next);
  };
  const of = (key: string) => ({
    setting: inner(setting, key),
    at: key.startsWith("[") ? at + key : `${at}.${key}`,
    draft: all.get(key),
    set: put(key),
    fault,
  });
  const remover = (key: string, name: string) => (
    <Button look="danger" icon={Trash2} onClick={() => put(key)(undefined)}>
      {t("Remove {name}", { name })}
    </Button>
  );
  if (setting.kind === "table") {
    const show = (keys: Setting[]) => (
      <div className="setting-grid">
        {[...keys.filter((one) => !one.keys), ...keys.filter((one) => one.keys)].map(({ key, id, keys: within, optional }) =>
          within ? (
            <Fold key={key} title={about(id).label} open={given.has(key) || setting.keys?.length === 1}>
              <small>{about(id).help}</small>
              <Form {...of(key)} />
              {optional && all.has(key) && remover(key, about(id).label)}
            </Fold>
          ) : (
            <Form key={key} {...of(key)} />
          ),
        )}
      </div>
    );
    const long = setting.keys.length > 12 && setting.id !== "agents"; // what an agent may do stays in sight
    const rest = setting.keys.filter(({ key, id }) => long && !given.has(key) && !essential.includes(key) && id !== "mcp.command");
    return (
      <>
        {show(setting.keys.filter((one) => !rest.includes(one)))}
        {rest.length > 0 && (
          <Fold title={t("More settings")} open={false}>
            {show(rest)}
          </Fold>
        )}
      </>
    );
  }
  const { label } = about(setting.id);
  const named = setting.kind === "named";
  const fresh = named ? name.trim() : `[${Math.max(given.size - 1, ...[...all.keys()].map((key) => Number(key.slice(1, -1)))) + 1}]`;
  const add = () => {
    if (!fresh || all.has(fresh)) return;
    put(fresh)(inner(setting, "").keys ? new Map() : "");
    setName("");
  };
  return (
    <>
      {[...all.keys()].map((key, i) => {
        const title = named ? key : `${label} (${i + 1})`;
        return inner(setting, key).keys ? (
          <Fold key={key} title={title} open={all.size < 3 || !given.has(key)}>
            <Form {...of(key)} />
            {remover(key, title)}
          </Fold>
        ) : (
          <Form key={key} {...of(key)} label={title} />
        );
      })}
      <div className="row">
        {named && (
          <input
            aria-label={t("Name to add to {name}", { name: label })}
            placeholder={t("Name")}
            autoCapitalize="off"
            value={name}
            onChange={(event) => setName(event.target.value)}
            onKeyDown={(event) => {
              if (event.key !== "Enter" || event.nativeEvent.isComposing) return;
              event.preventDefault();
              add();
            }}
          />
        )}
        <Button icon={Plus} aria-label={t("Add to {name}", { name: label })} disabled={!fresh || all.has(fresh)} onClick={add}>
          {t("Add")}
        </Button>
      </div>
    </>
  );
}
