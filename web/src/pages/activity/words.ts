import type { Schemas } from "../../api";
import { isMe } from "../../api";
import { language } from "../../preferences";
import { dollars, words } from "../../words";
import { useHolders } from "../memory/shared";

/** The phrases that several tabs share. */
export const t = words({
  Inbox: ["待处理", "待處理", "受信箱"],
  Turns: ["轮次", "回合", "ターン"],
  Log: ["日志", "記錄", "ログ"],
  Usage: ["用量", "用量", "使用量"],
  Health: ["运行状况", "運作狀況", "稼働状況"],
  You: ["你", "你", "あなた"],
  "price unknown": ["价格未知", "價格未知", "価格不明"],
  running: ["运行中", "執行中", "実行中"],
  answered: ["已回答", "已回答", "回答済み"],
  failed: ["失败", "失敗", "失敗"],
  stopped: ["已停止", "已停止", "停止"],
  erased: ["已清除", "已清除", "消去済み"],
  "Open the conversation": ["打开对话", "開啟對話", "会話を開く"],
  "Replay this turn": ["回放这一轮", "重播這一輪", "このターンを再生"],
});

export const outcomeTone = { running: "warn", answered: "good", failed: "bad", stopped: "", erased: "" } as const;

/** What a usage cost. An unknown price is never passed off as zero. */
export const price = ({ cost = 0, unpriced }: Schemas["LlmUsage"]) =>
  [(cost || !unpriced) && dollars(cost), unpriced && t("price unknown")].filter(Boolean).join(" + ");

export function duration(from: string, to?: string) {
  const seconds = Math.max((to ? Date.parse(to) : Date.now()) - Date.parse(from), 0) / 1000;
  const [unit, size] = seconds < 120 ? ["second", 1] : seconds < 7200 ? ["minute", 60] : ["hour", 3600];
  return (seconds / size).toLocaleString(language(), { style: "unit", unit, unitDisplay: "narrow", maximumFractionDigits: seconds < 1 ? 2 : 1 });
}

/** Returns a function that gives the name for a person's or a room's ID. */
export function useNames() {
  const { owners } = useHolders();
  return (id = "", former = "") => (isMe(id) ? t("You") : owners.get(id) || former || id || "Chela");
}
