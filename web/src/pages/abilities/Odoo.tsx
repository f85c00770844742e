import { useState } from "react";
import { api, http } from "../../api";
import { Badge, Field } from "../../ui/kit";
import { words } from "../../words";
import { Ask } from "../settings/Ask";
import { Listing } from "../settings/Listing";

const t = words({
  Connections: ["连接", "連線", "接続"],
  "A connected agent can look up and add up contacts, leads, sales, stock and invoices. It shows you each change before it makes it.": [
    "已连接的智能体可以查询和汇总联系人、商机、销售、库存和发票，每次更改前都会先给你看。",
    "已連線的代理可以查詢與彙總聯絡人、商機、銷售、庫存和發票，每次變更前都會先給你看。",
    "接続したエージェントは連絡先、案件、販売、在庫、請求書を検索・集計できます。変更の前には必ず内容を示します。",
  ],
  "None yet. Connect with Odoo's address and an API key.": [
    "暂无。请使用 Odoo 的地址和 API 密钥连接。",
    "尚無。請使用 Odoo 的網址與 API 金鑰連線。",
    "まだありません。Odoo のアドレスと API キーで接続してください。",
  ],
  "Connect to Odoo": ["连接 Odoo", "連線到 Odoo", "Odoo に接続"],
  Address: ["地址", "網址", "アドレス"],
  "API key": ["API 密钥", "API 金鑰", "API キー"],
  "Odoo makes one in your preferences, under Security. It is tested before it is saved, and the agent gets that user's rights.": [
    "可在 Odoo 的偏好设置的“安全”中生成。保存前会先测试，智能体将拥有该用户的权限。",
    "可在 Odoo 偏好設定的「安全性」中產生。儲存前會先測試，代理將擁有該使用者的權限。",
    "Odoo の個人設定の「セキュリティ」で作成します。保存前にテストされ、エージェントはそのユーザーの権限を持ちます。",
  ],
  Login: ["登录名", "登入名稱", "ログイン名"],
  "Needed before Odoo 19.": ["Odoo 19 之前的版本需要填写。", "Odoo 19 之前的版本需要填寫。", "Odoo 18 以前では必須です。"],
  Database: ["数据库", "資料庫", "データベース"],
  "Only if the server has several.": ["仅当服务器有多个时填写。", "僅在伺服器有多個時填寫。", "サーバーに複数ある場合のみ。"],
  Agent: ["智能体", "代理", "エージェント"],
  For: ["使用者", "使用者", "利用者"],
  You: ["你", "你", "あなた"],
  "Every member": ["所有成员", "所有成員", "すべてのメンバー"],
  "Cannot be unlocked": ["无法解锁", "無法解鎖", "ロックを解除できません"],
  Disconnect: ["断开连接", "中斷連線", "接続を解除"],
  "The key is deleted here. Nothing changes in Odoo.": [
    "将删除此处的密钥，Odoo 中不会有任何变化。",
    "將刪除此處的金鑰，Odoo 中不會有任何變更。",
    "ここに保存したキーを削除します。Odoo 側は変わりません。",
  ],
});

export function Odoo() {
  const [adding, setAdding] = useState(false);
  const agents = api.useQuery("get", "/api/personas").data ?? [];
  const others = (api.useQuery("get", "/api/people").data ?? []).filter(({ role }) => role === "member" || role === "admin");
  const holders = new Map([["owner", t("You")], ["members", t("Every member")], ...others.map(({ id, name }) => [id, name || id] as const)]);
  return (
    <>
      <Listing
        title={t("Connections")}
        about={t("A connected agent can look up and add up contacts, leads, sales, stock and invoices. It shows you each change before it makes it.")}
        empty={t("None yet. Connect with Odoo's address and an API key.")}
        add={[t("Connect to Odoo"), () => setAdding(true)]}
        query={api.useQuery("get", "/api/odoo")}
        row={({ agent, owner = "", url, version, name, problem }) => ({
          key: `${agent} ${owner}`,
          title: `${agent} · ${holders.get(owner) ?? owner}`,
          note: problem ? "" : [`Odoo ${version}`, url, name].join(" · "),
          extra: problem && <Badge tone="bad">{t("Cannot be unlocked")}</Badge>,
          remove: [
            t("Disconnect"),
            t("The key is deleted here. Nothing changes in Odoo."),
            () => http.DELETE("/api/odoo", { params: { query: { agent, owner } } }),
          ],
        })}
      />
      {adding && (
        <Ask
          title={t("Connect to Odoo")}
          onClose={() => setAdding(false)}
          submit={(field) =>
            http.PUT("/api/odoo", {
              body: { url: field("url"), ...Object.fromEntries(["key", "user", "database", "agent", "owner"].map((name) => [name, field(name)])) },
            })
          }
        >
          <Field label={t("Address")}>
            <input name="url" required inputMode="url" autoCapitalize="off" placeholder="https://example.odoo.com" />
          </Field>
          <Field
            label={t("API key")}
            hint={t("Odoo makes one in your preferences, under Security. It is tested before it is saved, and the agent gets that user's rights.")}
          >
            <input name="key" type="password" required autoComplete="new-password" />
          </Field>
          <Field label={t("Login")} hint={t("Needed before Odoo 19.")}>
            <input name="user" autoCapitalize="off" autoComplete="off" />
          </Field>
          <Field label={t("Database")} hint={t("Only if the server has several.")}>
            <input name="database" autoCapitalize="off" />
          </Field>
          <Field label={t("Agent")}>
            <select name="agent" defaultValue="main">
              {agents.map(({ agent }) => (
                <option key={agent}>{agent}</option>
              ))}
            </select>
          </Field>
          <Field label={t("For")}>
            <select name="owner">
              {[...holders].map(([id, name]) => (
                <option key={id} value={id}>
                  {name}
                </option>
              ))}
            </select>
          </Field>
        </Ask>
      )}
    </>
  );
}
