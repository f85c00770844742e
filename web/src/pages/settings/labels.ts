import { language } from "../../preferences";
import { words } from "../../words";
import table from "./labels.txt?raw";

const rows = table.split(/\r?\n/).map((line) => line.split("|"));

/** The label and the help of a key of chela.toml. */
export function about(id: string) {
  const row = rows.find(([key]) => key === id) ?? rows.find(([key]) => key?.startsWith(".") && id.endsWith(key));
  const at = 1 + 2 * ["en", "zh-Hans", "zh-Hant", "ja"].indexOf(language());
  return { label: row?.[at] ?? id, help: row?.[at + 1] ?? "" };
}

const choices = words<string>({
  "in-kind": ["以语音回复语音", "以語音回覆語音", "音声には音声で"],
  always: ["总是", "一律", "常に"],
  never: ["从不", "永不", "しない"],
  none: ["无", "無", "なし"],
  low: ["低", "低", "低"],
  medium: ["中", "中", "中"],
  high: ["高", "高", "高"],
  xhigh: ["很高", "很高", "より高い"],
  max: ["最高", "最高", "最大"],
  fast: ["快速", "快速", "高速"],
  balanced: ["均衡", "均衡", "バランス"],
  strong: ["强力", "強力", "高性能"],
  vision: ["识图", "圖片辨識", "画像"],
  priority: ["按优先级", "依優先順序", "優先度順"],
  failover: ["失败后切换", "失敗後切換", "失敗したら切り替え"],
  "round-robin": ["轮流", "輪流", "順番に"],
  "least-cost": ["费用最低", "費用最低", "最も安いもの"],
  "read-only": ["只读", "唯讀", "読み取り専用"],
  ask: ["先询问", "先詢問", "確認する"],
  workspace: ["工作区", "工作區", "ワークスペース"],
  full: ["完全访问", "完整存取", "フルアクセス"],
  before: ["调用前", "呼叫前", "呼び出し前"],
  after: ["调用后", "呼叫後", "呼び出し後"],
});

/** A value that a key can have. Names of products stay as they are. */
export const choice = (value: string) => choices(value);
