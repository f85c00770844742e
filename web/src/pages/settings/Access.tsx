import { useState } from "react";
import { api, atLeast, body, http, isMe, me, type Schemas } from "../../api";
import { Badge, Button, copy, Dialog, Field } from "../../ui/kit";
import { relative, words } from "../../words";
import { Ask } from "./Ask";
import { Listing } from "./Listing";

const t = words({
  Metrics: ["指标", "指標", "メトリクス"],
  You: ["你", "你", "あなた"],
  Grants: ["授权", "授權", "許可"],
  "What agents may do without asking.": ["智能体无需询问即可做的事。", "代理不必詢問就能做的事。", "エージェントが確認なしでできること。"],
  "None yet. “Always allow” on a request adds one.": [
    "暂无。在请求中选择“始终允许”即可添加。",
    "尚無。在請求中選擇「一律允許」即可新增。",
    "まだありません。承認の際に「常に許可」を選ぶと追加されます。",
  ],
  "Add a grant": ["添加授权", "新增授權", "許可を追加"],
  Revoke: ["撤销", "撤銷", "取り消す"],
  "The agent will have to ask again for {name}.": [
    "智能体需要再次为 {name} 请求批准。",
    "代理需要再次為 {name} 請求核准。",
    "{name} には再び承認が必要になります。",
  ],
  "in one conversation": ["仅限一个对话", "僅限一個對話", "1 つの会話のみ"],
  Allow: ["允许", "允許", "許可すること"],
  "Host, full path or name": ["主机、完整路径或名称", "主機、完整路徑或名稱", "ホスト、フルパス、または名前"],
  Agent: ["智能体", "代理", "エージェント"],
  For: ["适用于", "適用於", "対象"],
  Secrets: ["密钥", "密鑰", "シークレット"],
  "Commands that you allow get these as variables. The model never sees them, and they are not shown again.": [
    "经你允许的命令可通过变量使用它们。模型看不到，之后也不再显示。",
    "經你允許的指令可透過變數使用它們。模型看不到，之後也不再顯示。",
    "許可したコマンドに変数として渡されます。モデルには見えず、再表示もされません。",
  ],
  "None yet. Add one, such as GITHUB_TOKEN.": [
    "暂无。可以添加一个，如 GITHUB_TOKEN。",
    "尚無。可以新增一個，如 GITHUB_TOKEN。",
    "まだありません。GITHUB_TOKEN などを追加できます。",
  ],
  "Add a secret": ["添加密钥", "新增密鑰", "シークレットを追加"],
  "A secret of the same name is replaced.": ["同名的密钥会被替换。", "同名的密鑰會被取代。", "同じ名前のものは置き換えられます。"],
  Value: ["值", "值", "値"],
  "Cannot be unlocked": ["无法解锁", "無法解鎖", "復号できません"],
  "{name} cannot be brought back.": ["{name} 将无法恢复。", "{name} 將無法復原。", "{name} は元に戻せません。"],
  Tokens: ["令牌", "權杖", "トークン"],
  "They let other programs use parts of Chela, over MCP or A2A.": [
    "让其他程序通过 MCP 或 A2A 使用 Chela 的部分功能。",
    "讓其他程式透過 MCP 或 A2A 使用 Chela 的部分功能。",
    "他のプログラムが MCP や A2A で Chela の一部を使えるようにします。",
  ],
  "None yet. Make one for each program.": [
    "暂无。请为每个程序各建一个。",
    "尚無。請為每個程式各建立一個。",
    "まだありません。プログラムごとに作成してください。",
  ],
  "Make a token": ["创建令牌", "建立權杖", "トークンを作成"],
  "Ends {time}": ["到期：{time}", "到期：{time}", "期限：{time}"],
  "Used {time}": ["上次使用：{time}", "上次使用：{time}", "最終使用：{time}"],
  "Days until it ends": ["有效天数", "有效天數", "有効日数"],
  "Copy it now. It is not shown again.": ["请立即复制，之后不再显示。", "請立即複製，之後不再顯示。", "今コピーしてください。再表示されません。"],
  "No access": ["无权限", "無權限", "アクセス不可"],
  read: ["读取", "讀取", "読み取り"],
  "read and write": ["读写", "讀寫", "読み書き"],
  Wiki: ["维基", "維基", "Wiki"],
  Tasks: ["任务", "任務", "タスク"],
  Jobs: ["定时任务", "排程工作", "ジョブ"],
  Messages: ["消息", "訊息", "メッセージ"],
  Agents: ["智能体", "代理", "エージェント"],
  "Send to": ["发送到", "傳送至", "送信先"],
  Read: ["读取", "讀取", "読み取り"],
  Change: ["修改", "修改", "変更"],
  "Use the secret": ["使用密钥", "使用密鑰", "シークレットの使用"],
  "Use the service": ["使用服务", "使用服務", "サービスの使用"],
  "Open key files in": ["打开密钥文件于", "開啟金鑰檔於", "鍵ファイルを開く場所"],
  Run: ["运行", "執行", "実行"],
});

const areas = { memory: "Memory", wiki: "Wiki", tasks: "Tasks", jobs: "Jobs", messaging: "Messages", agents: "Agents", metrics: "Metrics" } as const;
const kinds = {
  host: "Send to",
  read: "Read",
  key: "Read",
  write: "Change",
  rekey: "Change",
  edit: "Change",
  secret: "Use the secret",
  service: "Use the service",
  keys: "Open key files in",
  command: "Run",
} as const;
const grantable = ["host", "read", "write", "secret", "service"] as const;

function scopeInWords(scope: string) {
  const [area, level] = scope.split(":") as [keyof typeof areas, string];
  return `${t(areas[area] ?? area)} (${t(level === "write" ? "read and write" : "read")})`;
}

export function Access() {
  const [asking, ask] = useState<"grant" | "secret" | "token">();
  const [made, setMade] = useState<Schemas["Made"]>();
  const people = api.useQuery("get", "/api/people", {}, { enabled: atLeast("admin") });
  const agents = me.get().agents ?? [];
  const who = (id: string) => (isMe(id) ? t("You") : people.data?.find((person) => person.id === id)?.name || id);
  const tokens = api.useQuery("get", "/api/tokens", {}, { enabled: atLeast("owner") });
  const close = () => ask(undefined);
  const holder = (
    <div className="setting-grid">
      <Field label={t("Agent")}>
        <select name="agent" defaultValue="main">
          {agents.map((agent) => (
            <option key={agent}>{agent}</option>
          ))}
        </select>
      </Field>
      {atLeast("owner") && (
        <Field label={t("For")}>
          <select name="owner" defaultValue="owner">
            {people.data?.map(({ id }) => (
              <option key={id} value={id}>
                {who(id)}
              </option>
            ))}
          </select>
        </Field>
      )}
    </div>
  );
  return (
    <div className="stack settings apart">
      <Listing
        title={t("Grants")}
        about={t("What agents may do without asking.")}
        empty={t("None yet. “Always allow” on a request adds one.")}
        add={atLeast("owner") ? [t("Add a grant"), () => ask("grant")] : undefined}
        query={api.useQuery("get", "/api/grants")}
        row={({ id, scope, agent, owner, conversation, at }) => {
          const [kind, name] = scope.split(/:(.*)/s) as [keyof typeof kinds, string];
          return {
            key: id,
            title: (
              <>
                {t(kinds[kind] ?? kind)} <code>{name}</code>
              </>
            ),
            note: [agent, who(owner), conversation ? t("in one conversation") : [], relative(at)].flat().join(" · "),
            remove: [
              t("Revoke"),
              t("The agent will have to ask again for {name}.", { name }),
              () => http.DELETE("/api/grants/{id}", { params: { path: { id } } }),
            ],
          };
        }}
      />
      <Listing
        title={t("Secrets")}
        about={t("Commands that you allow get these as variables. The model never sees them, and they are not shown again.")}
        empty={t("None yet. Add one, such as GITHUB_TOKEN.")}
        add={[t("Add a secret"), () => ask("secret")]}
        query={api.useQuery("get", "/api/secrets")}
        row={({ name, agent, owner, locked, updated }) => ({
          key: `${agent} ${owner} ${name}`,
          title: <code>{name}</code>,
          note: [agent, who(owner), relative(updated)].join(" · "),
          extra: locked && <Badge tone="bad">{t("Cannot be unlocked")}</Badge>,
          remove: [
            t("Delete"),
            t("{name} cannot be brought back.", { name }),
            () => http.DELETE("/api/secrets/{name}", { params: { path: { name }, query: { agent, owner } } }),
          ],
        })}
      />
      {atLeast("owner") && (
        <Listing
          title={t("Tokens")}
          about={t("They let other programs use parts of Chela, over MCP or A2A.")}
          empty={t("None yet. Make one for each program.")}
          add={[t("Make a token"), () => ask("token")]}
          query={tokens}
          row={({ name, scopes, expires, used }) => ({
            key: name,
            title: name,
            note: [
              (scopes ?? []).map(scopeInWords),
              t("Ends {time}", { time: relative(expires) }),
              used ? t("Used {time}", { time: relative(used) }) : [],
            ]
              .flat()
              .join(" · "),
            remove: [
              t("Revoke"),
              t("{name} cannot be brought back.", { name }),
              () => http.DELETE("/api/tokens/{name}", { params: { path: { name } } }),
            ],
          })}
        />
      )}
      {asking === "grant" && (
        <Ask
          title={t("Add a grant")}
          onClose={close}
          submit={(field) =>
            http.POST("/api/grants", { body: { want: field("kind") + field("what"), agent: field("agent"), owner: field("owner") } })
          }
        >
          <Field label={t("Allow")}>
            <select name="kind">
              {grantable.map((kind) => (
                <option key={kind} value={kind === "secret" ? "$" : `${kind}:`}>
                  {t(kinds[kind])}
                </option>
              ))}
            </select>
          </Field>
          <Field label={t("Host, full path or name")}>
            <input name="what" required autoCapitalize="off" />
          </Field>
          {holder}
        </Ask>
      )}
      {asking === "secret" && (
        <Ask
          title={t("Add a secret")}
          onClose={close}
          submit={(field) =>
            http.PUT("/api/secrets/{name}", {
              params: { path: { name: field("name") } },
              body: { value: field("value"), agent: field("agent"), owner: field("owner") },
            })
          }
        >
          <Field label={t("Name")} hint={t("A secret of the same name is replaced.")}>
            <input name="name" required autoComplete="off" placeholder="GITHUB_TOKEN" />
          </Field>
          <Field label={t("Value")}>
            <input name="value" type="password" required autoComplete="new-password" />
          </Field>
          {holder}
        </Ask>
      )}
      {asking === "token" && (
        <Ask
          title={t("Make a token")}
          onClose={close}
          submit={async (field) => {
            const scopes = Object.keys(areas).flatMap((area) => (field(area) ? `${area}:${field(area)}` : []));
            setMade(await body(http.POST("/api/tokens", { body: { name: field("name"), scopes, expires: `${field("days")}d` } })));
          }}
        >
          <Field label={t("Name")}>
            <input name="name" required autoCapitalize="off" />
          </Field>
          <div className="setting-grid">
            {Object.entries(areas).map(([area, label]) => (
              <Field key={area} label={t(label)}>
                <select name={area}>
                  <option value="">{t("No access")}</option>
                  <option value="read">{t("read")}</option>
                  <option value="write">{t("read and write")}</option>
                </select>
              </Field>
            ))}
          </div>
          <Field label={t("Days until it ends")}>
            <input name="days" type="number" min={1} defaultValue={90} required />
          </Field>
        </Ask>
      )}
      {made && !asking && (
        <Dialog title={made.name} onClose={() => setMade(undefined)}>
          <p>{t("Copy it now. It is not shown again.")}</p>
          <code className="card">{made.secret}</code>
          <div className="row end">
            <Button look="primary" onClick={() => copy(made.secret)}>
              {t("Copy")}
            </Button>
          </div>
        </Dialog>
      )}
    </div>
  );
}
