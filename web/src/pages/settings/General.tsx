import { Plus } from "lucide-react";
import { useState } from "react";
import { api, atLeast, http, type Schemas } from "../../api";
import { languages, prefer, preferences } from "../../preferences";
import { useStore } from "../../store";
import { Button, Field, Loaded, Section, toast, useAction } from "../../ui/kit";
import { words } from "../../words";
import { Ask } from "./Ask";
import { Backup } from "./Backup";

const t = words({
  Appearance: ["外观", "外觀", "表示"],
  Theme: ["主题", "主題", "テーマ"],
  Language: ["语言", "語言", "言語"],
  "As on this device": ["跟随设备", "跟隨裝置", "デバイスに合わせる"],
  Light: ["浅色", "淺色", "ライト"],
  Dark: ["深色", "深色", "ダーク"],
  Persona: ["人设", "人設", "ペルソナ"],
  "Who {agent} is": ["{agent} 是谁", "{agent} 是誰", "{agent} の人物像"],
  "Its name, its manner and your standing instructions. A change counts from the next message.": [
    "它的名字、风格和你的长期指示。更改从下一条消息起生效。",
    "它的名字、風格與你的長期指示。變更從下一則訊息起生效。",
    "名前、話し方、常に守る指示。変更は次のメッセージから反映されます。",
  ],
  "New agent": ["新建智能体", "新增代理", "新しいエージェント"],
  "Small letters, digits, - and _. An agent has a persona, a workspace and rules of its own.": [
    "小写字母、数字、- 和 _。每个智能体都有自己的人设、工作区和规则。",
    "小寫字母、數字、- 與 _。每個代理都有自己的人設、工作區與規則。",
    "英小文字、数字、-、_。エージェントは独自のペルソナ、ワークスペース、規則を持ちます。",
  ],
  "There is already an agent of this name.": ["已有同名的智能体。", "已有同名的代理。", "同じ名前のエージェントがあります。"],
});

type Preferences = Schemas["Preferences"];

const keep = (agent: string, text: string) => http.PUT("/api/personas/{agent}", { params: { path: { agent } }, body: { text } });

export function General() {
  const { theme = "system", language = "system" } = useStore(preferences);
  const choose = useAction(prefer).mutate;
  return (
    <div className="stack settings apart">
      <Section title={t("Appearance")}>
        <div className="setting-grid">
          <Field label={t("Theme")}>
            <select value={theme} onChange={(event) => choose({ theme: event.target.value as Preferences["theme"] })}>
              <option value="system">{t("As on this device")}</option>
              <option value="light">{t("Light")}</option>
              <option value="dark">{t("Dark")}</option>
            </select>
          </Field>
          <Field label={t("Language")}>
            <select value={language} onChange={(event) => choose({ language: event.target.value as Preferences["language"] })}>
              <option value="system">{t("As on this device")}</option>
              {Object.entries(languages).map(([tag, name]) => (
                <option key={tag} value={tag} lang={tag}>
                  {name}
                </option>
              ))}
            </select>
          </Field>
        </div>
      </Section>
      {atLeast("owner") && <Personas />}
    </div>
  );
}

function Personas() {
  const personas = api.useQuery("get", "/api/personas");
  const [adding, setAdding] = useState(false);
  async function create(name: string) {
    if (personas.data?.some(({ agent }) => agent.toLowerCase() === name.toLowerCase())) throw new Error(t("There is already an agent of this name."));
    await keep(name, "");
  }
  return (
    <>
      <Section
        title={t("Persona")}
        actions={
          <Button icon={Plus} disabled={!personas.data} onClick={() => setAdding(true)}>
            {t("New agent")}
          </Button>
        }
      >
        <p className="soft">{t("Its name, its manner and your standing instructions. A change counts from the next message.")}</p>
        <Loaded query={personas}>{(all) => all?.map((persona) => <Persona key={persona.agent} {...persona} />)}</Loaded>
      </Section>
      <Backup />
      {adding && (
        <Ask title={t("New agent")} submit={(field) => create(field("name"))} onClose={() => setAdding(false)}>
          <Field label={t("Name")} hint={t("Small letters, digits, - and _. An agent has a persona, a workspace and rules of its own.")}>
            <input name="name" required autoCapitalize="off" />
          </Field>
        </Ask>
      )}
    </>
  );
}

function Persona({ agent, text }: Schemas["Persona"]) {
  const [draft, setDraft] = useState<string>();
  const save = useAction(() => keep(agent, draft ?? text), { done: () => toast(t("Saved")) });
  return (
    <div className="stack">
      <Field label={t("Who {agent} is", { agent: agent === "main" ? "Chela" : agent })}>
        <textarea rows={7} value={draft ?? text} onChange={(event) => setDraft(event.target.value)} />
      </Field>
      <Button look="primary" disabled={(draft ?? text).trim() === text.trim() || save.isPending} onClick={() => save.mutate()}>
        {t("Save")}
      </Button>
    </div>
  );
}
