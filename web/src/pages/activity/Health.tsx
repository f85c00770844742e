import { type ReactNode, useState } from "react";
import { api, http, live } from "../../api";
import { Fold } from "../../ui/Fold";
import { Badge, Button, confirm, Loaded, Problem, Section, Time, useAction } from "../../ui/kit";
import { words } from "../../words";
import { sentences } from "../memory/shared";

const t = words({
  "Models and keys": ["模型与密钥", "模型與金鑰", "モデルとキー"],
  "Key {key} of {keys}": ["密钥 {key}/{keys}", "金鑰 {key}/{keys}", "キー {key}/{keys}"],
  ready: ["就绪", "就緒", "使用可能"],
  cooling: ["冷却中", "冷卻中", "休止中"],
  down: ["服务器故障", "伺服器故障", "サーバー障害"],
  "last call failed": ["上次调用失败", "上次呼叫失敗", "前回は失敗"],
  "Next try:": ["下次尝试：", "下次嘗試：", "次の試行："],
  "Chat apps": ["聊天应用", "聊天應用程式", "チャットアプリ"],
  "None is connected. You can add one in Settings.": [
    "尚未连接。可在“设置”中添加。",
    "尚未連線。可在「設定」中新增。",
    "未接続です。設定から追加できます。",
  ],
  connected: ["已连接", "已連線", "接続中"],
  disconnected: ["未连接", "未連線", "切断"],
  "not running": ["未运行", "未執行", "停止中"],
  "Last heard from:": ["上次联系：", "上次聯繫：", "最終通信："],
  "Last error:": ["上次错误：", "上次錯誤：", "最後のエラー："],
  "Undelivered answers": ["未送达的回答", "未送達的回答", "未配信の回答"],
  "Every answer has reached its chat.": ["所有回答均已送达。", "所有回答皆已送達。", "すべての回答が届いています。"],
  "given up": ["已放弃", "已放棄", "配信断念"],
  waiting: ["等待中", "等待中", "待機中"],
  "Send again": ["重新发送", "重新傳送", "再送信"],
  "Send all again": ["全部重新发送", "全部重新傳送", "すべて再送信"],
  Nodes: ["节点", "節點", "ノード"],
  draining: ["正在退出", "正在退出", "終了処理中"],
  lost: ["失联", "失聯", "応答なし"],
  "Version {version}": ["版本 {version}", "版本 {version}", "バージョン {version}"],
  "Bots: {bots}": ["机器人：{bots}", "機器人：{bots}", "ボット：{bots}"],
  "Starts the scheduled jobs": ["负责启动定时任务", "負責啟動排程工作", "定期ジョブを担当"],
  Safety: ["安全", "安全", "安全性"],
  Sandbox: ["沙箱", "沙箱", "サンドボックス"],
  "commands are confined": ["命令已隔离", "指令已隔離", "コマンドは隔離済み"],
  "commands are not confined": ["命令未隔离", "指令未隔離", "コマンドは未隔離"],
  "Threat level": ["威胁等级", "威脅等級", "脅威レベル"],
  "Threat level of {agent}": ["{agent} 的威胁等级", "{agent} 的威脅等級", "{agent} の脅威レベル"],
  green: ["绿色", "綠色", "緑"],
  yellow: ["黄色", "黃色", "黄"],
  red: ["红色", "紅色", "赤"],
  "No agent has been blocked lately.": ["近期没有智能体被拦截。", "近期沒有代理被攔截。", "最近ブロックされたエージェントはありません。"],
  "Blocked attempts: {count}. From 5 the guard asks more often, and from 10 every command is reviewed.": [
    "已拦截 {count} 次。达到 5 次后守卫会更常询问，达到 10 次后每条命令都会被审查。",
    "已攔截 {count} 次。達到 5 次後守衛會更常詢問，達到 10 次後每個指令都會被審查。",
    "ブロック {count} 回。5 回から確認が増え、10 回からはすべてのコマンドが審査されます。",
  ],
  Reset: ["重置", "重設", "リセット"],
  "The guard will forget the blocked attempts of {agent}.": [
    "守卫将清除 {agent} 的拦截记录。",
    "守衛將清除 {agent} 的攔截記錄。",
    "{agent} のブロック回数を消去します。",
  ],
});

const failure = sentences({
  failed: ["失败", "失敗", "失敗"],
  "rate limited": ["请求过于频繁", "請求過於頻繁", "レート制限中"],
  "out of credit": ["余额不足", "餘額不足", "残高不足"],
  "access denied": ["访问被拒绝", "存取遭拒", "アクセス拒否"],
  "no such model": ["没有这个模型", "沒有這個模型", "モデルが存在しません"],
  "server busy or failing": ["服务器繁忙或出错", "伺服器忙碌或發生錯誤", "サーバーが混雑または障害中"],
  "server cannot be reached": ["无法连接服务器", "無法連線到伺服器", "サーバーに接続できません"],
  "server went silent": ["服务器没有响应", "伺服器沒有回應", "サーバーの応答が途絶えました"],
  "answer broke off": ["回答中断", "回答中斷", "回答が途中で切れました"],
  "empty answer": ["回答为空", "回答是空的", "回答が空でした"],
  "output limit reached": ["已达输出上限", "已達輸出上限", "出力の上限に達しました"],
  "request refused": ["请求被拒绝", "請求遭拒", "リクエストが拒否されました"],
});

function Item({
  name,
  state,
  tone,
  action,
  children,
}: {
  name: string;
  state: string;
  tone: "" | "good" | "warn" | "bad";
  action?: ReactNode;
  children?: ReactNode;
}) {
  return (
    <li className="row nowrap">
      <div className="turn grow">
        <div className="row">
          <b>{name}</b>
          <Badge tone={tone}>{state}</Badge>
        </div>
        {children}
      </div>
      {action}
    </li>
  );
}

function Letters() {
  const outbox = api.useQuery("get", "/api/outbox", {}, live);
  const [shown, setShown] = useState(20);
  const replay = useAction((id: string) => http.POST("/api/outbox/{id}/replay", { params: { path: { id } } }));
  const again = (id: string) => (
    <Button disabled={replay.isPending} onClick={() => replay.mutate(id)}>
      {t(id === "all" ? "Send all again" : "Send again")}
    </Button>
  );
  return (
    <Section title={t("Undelivered answers")} actions={(outbox.data?.filter((letter) => letter.given_up).length ?? 0) > 1 && again("all")}>
      <Loaded query={outbox}>
        {(letters) => (
          <ul className="list">
            {!letters?.length && <li className="soft">{t("Every answer has reached its chat.")}</li>}
            {letters?.slice(0, shown).map(({ id, to, given_up: dead, written, problem, text }) => (
              <Item
                key={id}
                name={`${to.channel} ${to.chat}`}
                state={t(dead ? "given up" : "waiting")}
                tone={dead ? "bad" : "warn"}
                action={dead && again(id)}
              >
                <small>
                  <Time at={written} /> {problem && `· ${problem}`}
                </small>
                <Fold summary={<span className="clip">{text.slice(0, 200)}</span>}>{() => <p className="pre">{text}</p>}</Fold>
              </Item>
            ))}
          </ul>
        )}
      </Loaded>
      {(outbox.data?.length ?? 0) > shown && <Button onClick={() => setShown(shown + 100)}>{t("Show more")}</Button>}
    </Section>
  );
}

function Nodes() {
  const nodes = api.useQuery("get", "/api/nodes", {}, live).data ?? [];
  return (
    nodes.length > 1 && (
      <Section title={t("Nodes")}>
        <ul className="list">
          {nodes.map(({ name, version, state, seen, bots, jobs }) => (
            <Item key={`${name} ${seen}`} name={name} state={t(state)} tone={({ ready: "good", draining: "warn", lost: "bad" } as const)[state]}>
              <small>
                {[
                  t("Version {version}", { version }),
                  bots?.length && t("Bots: {bots}", { bots: bots.join(", ") }),
                  jobs && t("Starts the scheduled jobs"),
                ]
                  .filter(Boolean)
                  .join(" · ")}
              </small>
              <small>
                {t("Last heard from:")} <Time at={seen} />
              </small>
            </Item>
          ))}
        </ul>
      </Section>
    )
  );
}

export function Health() {
  const status = api.useQuery("get", "/api/status", {}, live);
  const channels = api.useQuery("get", "/api/channels", {}, live);
  const threats = api.useQuery("get", "/api/threats", {}, live);
  const reset = useAction(
    async (agent: string) =>
      (await confirm(t("The guard will forget the blocked attempts of {agent}.", { agent }), t("Reset"))) &&
      http.DELETE("/api/threats/{agent}", { params: { path: { agent } } }),
  );
  const sandbox = status.data?.sandbox;
  const blocked = threats.data?.filter(({ blocks }) => blocks > 0) ?? [];
  return (
    <>
      <Section title={t("Models and keys")}>
        <Problem error={status.data?.problem} />
        <Loaded query={status}>
          {({ models }) =>
            !!models?.length && (
              <ul className="list">
                {models.map(({ name, model, key, keys, state, kind, problem, until }) => (
                  <Item
                    key={`${name} ${key}`}
                    name={name}
                    state={t(state === "ready" && kind ? "last call failed" : state)}
                    tone={state === "down" ? "bad" : state === "cooling" || kind ? "warn" : "good"}
                  >
                    <small>
                      {[model, keys > 1 && t("Key {key} of {keys}", { key, keys }), problem && failure(problem)].filter(Boolean).join(" · ")}
                      {until && (
                        <>
                          {" "}
                          · {t("Next try:")} <Time at={until} />
                        </>
                      )}
                    </small>
                  </Item>
                ))}
              </ul>
            )
          }
        </Loaded>
      </Section>
      <Section title={t("Chat apps")}>
        <Loaded query={channels}>
          {(all) => (
            <ul className="list">
              {!all?.length && <li className="soft">{t("None is connected. You can add one in Settings.")}</li>}
              {all?.map(({ name, running, connected, last_poll: heard, last_error: error, last_error_at: failed }) => (
                <Item
                  key={name}
                  name={name}
                  state={t(connected ? "connected" : running ? "disconnected" : "not running")}
                  tone={connected ? "good" : "bad"}
                >
                  {heard && (
                    <small>
                      {t("Last heard from:")} <Time at={heard} />
                    </small>
                  )}
                  {failed && (
                    <small>
                      {t("Last error:")} <Time at={failed} /> · {error}
                    </small>
                  )}
                </Item>
              ))}
            </ul>
          )}
        </Loaded>
      </Section>
      <Nodes />
      <Letters />
      <Section title={t("Safety")}>
        <Loaded query={threats}>
          {() => (
            <ul className="list">
              {sandbox && (
                <Item
                  name={t("Sandbox")}
                  state={t(sandbox.confined ? "commands are confined" : "commands are not confined")}
                  tone={sandbox.confined ? "good" : "bad"}
                >
                  <small>{sandbox.detail}</small>
                </Item>
              )}
              {blocked.length === 0 && (
                <Item name={t("Threat level")} state={t("green")} tone="good">
                  <small>{t("No agent has been blocked lately.")}</small>
                </Item>
              )}
              {blocked.map(({ agent, level, blocks }) => (
                <Item
                  key={agent}
                  name={t("Threat level of {agent}", { agent })}
                  state={t(level)}
                  tone={({ green: "good", yellow: "warn", red: "bad" } as const)[level]}
                  action={<Button onClick={() => reset.mutate(agent)}>{t("Reset")}</Button>}
                >
                  <small>
                    {t("Blocked attempts: {count}. From 5 the guard asks more often, and from 10 every command is reviewed.", { count: blocks })}
                  </small>
                </Item>
              ))}
            </ul>
          )}
        </Loaded>
      </Section>
    </>
  );
}
