import { useState } from "react";
import { api, body, http, type Schemas } from "../../api";
import { Button, copy, Field, Loaded, Problem, useAction } from "../../ui/kit";
import { words } from "../../words";
import { about } from "./labels";

const t = words({
  Skip: ["跳过", "略過", "スキップ"],
  Done: ["完成", "完成", "完了"],
  "Testing…": ["正在测试…", "正在測試…", "テスト中…"],
  "Test and connect": ["测试并连接", "測試並連線", "テストして接続"],
  "More choices": ["更多选项", "更多選項", "その他の設定"],
  "A second bot on one app needs a name of its own.": [
    "同一应用上的第二个机器人需要另取名称。",
    "同一軟體上的第二個機器人需要另取名稱。",
    "同じアプリの 2 つ目のボットには別の名前が必要です。",
  ],
  "This one is set up by scanning a code. In a terminal, run:": [
    "此应用需扫码设置。请在终端运行：",
    "此軟體需掃描 QR 碼設定。請在終端機執行：",
    "このアプリは QR コードで設定します。ターミナルで実行してください：",
  ],
  "{name} works.": ["{name} 可以使用了。", "{name} 可以使用了。", "{name} を使えます。"],
  "It must be able to call Chela. Give it a public https address that leads to this path:": [
    "平台需要能访问 Chela。请为它提供一个指向此路径的公网 https 地址：",
    "平台必須能連到 Chela。請提供一個指向此路徑的公開 https 網址：",
    "プラットフォームから Chela に届く必要があります。このパスにつながる公開 https アドレスを登録してください：",
  ],
  "Send this to the bot from your own account within 15 minutes. Whoever sends it acts as you.": [
    "请在 15 分钟内用你自己的账号把这句话发给机器人。发送者将以你的身份操作。",
    "請在 15 分鐘內用你自己的帳號把這句話傳給機器人。傳送者將以你的身分操作。",
    "15 分以内に自分のアカウントからこれをボットに送ってください。送った人はあなたとして操作できます。",
  ],
  "Waiting for your message…": ["正在等待你的消息…", "正在等待你的訊息…", "メッセージを待っています…"],
  "Your account is linked.": ["你的账号已关联。", "你的帳號已連結。", "アカウントを連携しました。"],
});

/** Connects a bot, and then links the owner's account to it. */
export function AddBot({ done, leave, taken = [] }: { done(): void; leave: string; taken?: string[] }) {
  const [chosen, choose] = useState("telegram");
  const platforms = api.useQuery("get", "/api/platforms");
  const agents = api.useQuery("get", "/api/personas").data ?? [];
  const connect = useAction(
    (form: FormData) => {
      const { name = "", agent, ...credentials } = Object.fromEntries(form) as Record<string, string>;
      return body(http.PUT("/api/channels/{name}", { params: { path: { name } }, body: { platform: chosen, agent, credentials } }));
    },
    { inline: true },
  );
  if (connect.data) return <Added bot={connect.data} done={done} />;
  let name = chosen;
  for (let n = 2; taken.includes(name); n++) name = `${chosen}-${n}`;
  return (
    <Loaded query={platforms}>
      {(all) => {
        const { steps, keys, scanned } = all?.find((platform) => platform.name === chosen) ?? {};
        const server = about("channels.api_url");
        return (
          <form className="stack" onSubmit={(event) => [event.preventDefault(), connect.mutate(new FormData(event.currentTarget))]}>
            <Field label={about("channels.platform").label}>
              <select value={chosen} onChange={(event) => [choose(event.target.value), connect.reset()]}>
                {all?.map(({ name, title }) => (
                  <option key={name} value={name}>
                    {title}
                  </option>
                ))}
              </select>
            </Field>
            {scanned ? (
              <p>
                {t("This one is set up by scanning a code. In a terminal, run:")} <code>chela channel add {chosen}</code>
              </p>
            ) : (
              <div key={chosen} className="stack">
                <ol className="soft" lang="en" style={{ margin: 0, paddingLeft: "1.4em", overflowWrap: "anywhere" }}>
                  {steps?.map((step) => (
                    <li key={step}>{step}</li>
                  ))}
                </ol>
                {keys?.map(({ key, label, optional }) => (
                  <Field key={key} label={label}>
                    <input
                      name={key}
                      type={/token|secret|password/.test(key) ? "password" : "text"}
                      autoComplete="new-password"
                      autoCapitalize="off"
                      required={!optional}
                    />
                  </Field>
                ))}
                <details>
                  <summary className="soft">{t("More choices")}</summary>
                  <div className="stack">
                    <Field label={t("Name")} hint={t("A second bot on one app needs a name of its own.")}>
                      <input name="name" defaultValue={name} required autoCapitalize="off" />
                    </Field>
                    {agents.length > 1 && (
                      <Field label={about("channels.agent").label}>
                        <select name="agent" defaultValue="main">
                          {agents.map(({ agent }) => (
                            <option key={agent}>{agent}</option>
                          ))}
                        </select>
                      </Field>
                    )}
                    {!keys?.some(({ key }) => key === "api_url" || key === "imap") && (
                      <Field label={server.label} hint={server.help}>
                        <input name="api_url" inputMode="url" autoCapitalize="off" />
                      </Field>
                    )}
                  </div>
                </details>
              </div>
            )}
            <Problem error={connect.error} />
            <div className="row end">
              <Button look="quiet" onClick={done}>
                {leave}
              </Button>
              <Button type="submit" look="primary" disabled={connect.isPending || scanned}>
                {t(connect.isPending ? "Testing…" : "Test and connect")}
              </Button>
            </div>
          </form>
        );
      }}
    </Loaded>
  );
}

function Added({ bot, done }: { bot: Schemas["AddedBot"]; done(): void }) {
  return (
    <div className="stack">
      <strong>{t("{name} works.", { name: bot.name })}</strong>
      {bot.webhook && (
        <p>
          {t("It must be able to call Chela. Give it a public https address that leads to this path:")} <code>{bot.webhook}</code>
        </p>
      )}
      <LinkAccount code={bot.link_code} done={done} />
    </div>
  );
}

/** Shows a code of the owner's until an account has sent it. */
export function LinkAccount({ code, done }: { code: string; done(): void }) {
  const people = api.useQuery("get", "/api/people", {}, { refetchInterval: 1000 });
  const count = people.data?.find(({ id }) => id === "owner")?.accounts?.length;
  const [before, setBefore] = useState<number>();
  if (before === undefined && people.isFetchedAfterMount && count !== undefined) setBefore(count);
  const linked = before !== undefined && (count ?? 0) > before;
  return (
    <>
      {!linked && before !== undefined && (
        <>
          <p>{t("Send this to the bot from your own account within 15 minutes. Whoever sends it acts as you.")}</p>
          <div className="row">
            <code className="card grow">!link {code}</code>
            <Button onClick={() => copy(`!link ${code}`)}>{t("Copy")}</Button>
          </div>
        </>
      )}
      <p className={linked ? "good" : "soft"} role="status">
        {t(linked ? "Your account is linked." : "Waiting for your message…")}
      </p>
      <div className="row end">
        <Button look={linked ? "primary" : "quiet"} onClick={done}>
          {t(linked ? "Done" : "Skip")}
        </Button>
      </div>
    </>
  );
}
