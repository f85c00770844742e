import type { Schemas } from "../../api";
import { count, words } from "../../words";
import { outcomeTone, price, t as shared } from "./words";

const labels = {
  message: ["消息", "訊息", "メッセージ"],
  "start of a turn": ["轮次开始", "回合開始", "ターン開始"],
  steering: ["引导", "引導", "方向の指示"],
  "system prompt": ["系统提示词", "系統提示詞", "システムプロンプト"],
  recall: ["回忆", "回想", "想起"],
  "model's reply": ["模型回复", "模型回覆", "モデルの応答"],
  guard: ["守卫", "守衛", "ガード"],
  "request for approval": ["批准请求", "核准請求", "承認依頼"],
  decision: ["决定", "決定", "判断"],
  "tool's result": ["工具结果", "工具結果", "ツールの結果"],
  stop: ["停止", "停止", "停止"],
  resumption: ["恢复", "恢復", "再開"],
  "end of a turn": ["轮次结束", "回合結束", "ターン終了"],
  notice: ["通知", "通知", "お知らせ"],
  settings: ["设置", "設定", "設定"],
  "audited action": ["审计操作", "稽核動作", "監査対象の操作"],
  "side work": ["后台调用", "背景呼叫", "補助的な処理"],
  summary: ["概括", "摘要", "要約"],
  erasure: ["清除", "清除", "消去"],
  "history brought along": ["带入的历史", "帶入的歷史", "持ち込まれた履歴"],
} as const;

const t = words({
  ...labels,
  Allowed: ["已允许", "已允許", "許可"],
  Asked: ["询问", "詢問", "確認"],
  Denied: ["已拒绝", "已拒絕", "拒否"],
  "{name} allowed it once": ["{name}允许了一次", "{name}允許了一次", "{name}が今回だけ許可"],
  "{name} allowed it for the conversation": ["{name}在此对话中允许", "{name}在此對話中允許", "{name}がこの会話で許可"],
  "{name} allowed it for good": ["{name}始终允许", "{name}一律允許", "{name}が常に許可"],
  "{name} denied it": ["{name}拒绝了", "{name}拒絕了", "{name}が拒否"],
  "No one answered in time": ["无人及时答复", "無人及時回覆", "期限までに回答がありませんでした"],
  "Calls {names}": ["调用 {names}", "呼叫 {names}", "{names} を呼び出し"],
  "Tools: {count}": ["工具：{count}", "工具：{count}", "ツール：{count}"],
  "Messages: {count}": ["消息：{count}", "訊息：{count}", "メッセージ：{count}"],
  "Memories: {count}": ["记忆：{count}", "記憶：{count}", "メモリー：{count}"],
  "From {before} tokens to {after}": ["从 {before} 个 token 减至 {after}", "從 {before} 個 token 減至 {after}", "{before} トークンから {after} に"],
  "Started afresh": ["重新开始", "重新開始", "新しく開始"],
  Planning: ["计划模式", "計畫模式", "計画モード"],
});

export const kinds: Record<string, keyof typeof labels> = {
  message: "message",
  start: "start of a turn",
  steer: "steering",
  prompt: "system prompt",
  recall: "recall",
  reply: "model's reply",
  call: "guard",
  approval: "request for approval",
  decision: "decision",
  result: "tool's result",
  stop: "stop",
  resume: "resumption",
  end: "end of a turn",
  notice: "notice",
  settings: "settings",
  action: "audited action",
  spend: "side work",
  compaction: "summary",
  erasure: "erasure",
  history: "history brought along",
};

export const kindName = (kind: string) => (kinds[kind] ? t(kinds[kind]) : kind);

export const blocksOf = (message: Schemas["LlmMessage"], type: string) => message.blocks?.filter((block) => block.type === type) ?? [];

const verdicts = { allow: "Allowed", ask: "Asked", deny: "Denied" } as const;

type Body = Omit<Schemas["Event"], "kind">;

export function toneOf({ call, approval, decision, result, end, notice }: Body) {
  if (call?.verdict === "deny" || decision?.allow === false || result?.failed || notice?.failed) return "bad";
  return end ? outcomeTone[end.outcome] : approval ? "warn" : "";
}

/** An event in a line. */
export function gist(body: Body, nameOf: (id?: string, former?: string) => string): string {
  const { message, reply, decision, result, end, settings, action, spend, compaction } = body;
  const call = body.call ?? body.approval;
  if (message) return `${nameOf(message.from.id, message.from.name)}: ${message.text}`;
  if (reply) {
    const names = blocksOf(reply.message, "call")
      .map(({ name }) => name)
      .join(", ");
    return names ? t("Calls {names}", { names }) : (blocksOf(reply.message, "text")[0]?.text ?? "");
  }
  if (call) return `${t(verdicts[call.verdict])}: ${call.name} ${call.effect.summary ?? ""}`;
  if (decision) {
    const allowed = {
      once: "{name} allowed it once",
      conversation: "{name} allowed it for the conversation",
      always: "{name} allowed it for good",
    } as const;
    return t(decision.allow ? allowed[decision.for ?? "once"] : decision.by ? "{name} denied it" : "No one answered in time", {
      name: nameOf(decision.by),
    });
  }
  if (result) return `${result.name}: ${result.text}`;
  if (end)
    return [shared(end.outcome), end.usage.input && price(end.usage), end.outcome === "failed" && (end.cause || end.text)]
      .filter(Boolean)
      .join(" · ");
  if (settings)
    return [settings.reset && t("Started afresh"), settings.planning && t("Planning"), settings.model, settings.mode, settings.dir]
      .filter(Boolean)
      .join(" · ");
  if (action) return action.kind === "soul" ? "SOUL.md" : `${action.kind}: ${action.detail}`;
  if (spend) return `${spend.purpose} · ${spend.model} · ${price(spend.usage)}`;
  if (compaction) return t("From {before} tokens to {after}", { before: count(compaction.before), after: count(compaction.after) });
  if (body.prompt) return t("Tools: {count}", { count: body.prompt.tools?.length ?? 0 });
  if (body.recall) return t("Memories: {count}", { count: body.recall.entries?.length ?? 0 });
  if (body.stop) return nameOf(body.stop.by);
  const taken = body.start ?? body.steer ?? body.history;
  return taken ? t("Messages: {count}", { count: taken.messages?.length ?? 0 }) : body.resume ? "" : (body.notice?.text ?? shared("erased"));
}
