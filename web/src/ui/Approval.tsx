import { ShieldQuestion } from "lucide-react";
import { atLeast, http, type Schemas } from "../api";
import { words } from "../words";
import { Code } from "./Code";
import { Badge, Button, useAction } from "./kit";

const t = words({
  "Approval needed for {tool}": ["{tool} 需要批准", "{tool} 需要核准", "{tool} の承認が必要です"],
  "Allow once": ["允许一次", "允許一次", "今回だけ許可"],
  "Allow in this conversation": ["在此对话中允许", "在此對話中允許", "この会話で許可"],
  "Always allow": ["始终允许", "一律允許", "常に許可"],
  Deny: ["拒绝", "拒絕", "拒否"],
  "Low risk": ["低风险", "低風險", "低リスク"],
  "Medium risk": ["中风险", "中風險", "中リスク"],
  "High risk": ["高风险", "高風險", "高リスク"],
  "sending anything to {what}": ["向 {what} 发送任何内容", "向 {what} 傳送任何內容", "{what} へのあらゆる送信"],
  "reading {what}": ["读取 {what}", "讀取 {what}", "{what} の読み取り"],
  "changing {what}": ["修改 {what}", "修改 {what}", "{what} の変更"],
  "using {what}": ["使用 {what}", "使用 {what}", "{what} の使用"],
  "any command's use of the secret {what}": [
    "任何命令使用密钥 {what}",
    "任何指令使用密鑰 {what}",
    "すべてのコマンドによるシークレット {what} の使用",
  ],
  "all key files in {what} and in granted folders": [
    "{what} 及已授权文件夹中的所有密钥文件",
    "{what} 及已授權資料夾中的所有金鑰檔案",
    "{what} と許可済みフォルダー内のすべての鍵ファイル",
  ],
  "this very command in this workspace": ["此工作区中的这条命令", "此工作區中的這條指令", "このワークスペースでのこのコマンド"],
  "This waits for an admin.": ["正在等待管理员批准。", "正在等待管理員核准。", "管理者の承認を待っています。"],
  "Already granted:": ["已授予：", "已授予：", "許可済み："],
  "A lasting approval covers:": ["长期批准的范围：", "長期核准的範圍：", "継続的な許可の範囲："],
});

const risks = { low: "Low risk", medium: "Medium risk", high: "High risk" } as const;

const meanings: Record<string, Parameters<typeof t>[0]> = {
  host: "sending anything to {what}",
  read: "reading {what}",
  key: "reading {what}",
  write: "changing {what}",
  rekey: "changing {what}",
  edit: "changing {what}",
  service: "using {what}",
  secret: "any command's use of the secret {what}",
  keys: "all key files in {what} and in granted folders",
  command: "this very command in this workspace",
};

function inWords(scope: string) {
  const meaning = meanings[scope.split(":")[0] ?? ""];
  return visible(meaning ? t(meaning, { what: scope.slice(scope.indexOf(":") + 1) }) : scope);
}

/** Spells out the characters that could hide or reorder part of what is approved. */
const visible = (text: string) =>
  text.replace(/(?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu, (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`);

/** A request that waits, with exactly what would happen. */
export function Approval({ request }: { request: Schemas["Approval"] }) {
  const answer = useAction((body: Schemas["AnswerRequest"]) =>
    http.POST("/api/approvals/{code}", { params: { path: { code: request.code } }, body }),
  );
  const scopes = request.scopes ?? [];
  const lasting = !scopes.some((scope) => scope.startsWith("once:"));
  const mine = atLeast("admin") || scopes.every((scope) => scope.startsWith("secret:"));
  const title = t("Approval needed for {tool}", { tool: request.name });
  return (
    <fieldset className="approval stack" aria-label={title} disabled={answer.isPending}>
      <div className="row">
        <ShieldQuestion aria-hidden />
        <strong>{title}</strong>
        {request.risk && <Badge tone={request.risk === "high" ? "bad" : "warn"}>{t(risks[request.risk])}</Badge>}
      </div>
      <Code text={visible(request.preview || request.effect.command || request.effect.url || request.name)} />
      <p>{visible(request.reason ?? "")}</p>
      {!!request.also?.length && (
        <small>
          {t("Already granted:")} {request.also.map(inWords).join(", ")}
        </small>
      )}
      {mine && lasting && (
        <small>
          {t("A lasting approval covers:")} {scopes.map(inWords).join(", ")}
        </small>
      )}
      <div className="row">
        {mine ? (
          <Button look="primary" onClick={() => answer.mutate({ allow: true })}>
            {t("Allow once")}
          </Button>
        ) : (
          <span className="soft">{t("This waits for an admin.")}</span>
        )}
        {mine && lasting && <Button onClick={() => answer.mutate({ allow: true, for: "conversation" })}>{t("Allow in this conversation")}</Button>}
        {mine && lasting && <Button onClick={() => answer.mutate({ allow: true, for: "always" })}>{t("Always allow")}</Button>}
        <Button look="danger" onClick={() => answer.mutate({ allow: false })}>
          {t("Deny")}
        </Button>
      </div>
    </fieldset>
  );
}
