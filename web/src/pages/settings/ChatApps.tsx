import { useState } from "react";
import { api, body, http, live } from "../../api";
import { Badge, Button, Dialog, useAction } from "../../ui/kit";
import { words } from "../../words";
import { AddBot, LinkAccount } from "./AddBot";
import { Listing } from "./Listing";

const t = words({
  Bots: ["机器人", "機器人", "ボット"],
  "Each bot brings one agent to a chat app.": [
    "每个机器人把一个智能体带到聊天应用中。",
    "每個機器人把一個代理帶到聊天軟體中。",
    "ボットごとに 1 つのエージェントをチャットアプリにつなぎます。",
  ],
  "None yet. Add one to talk to Chela from your phone.": [
    "暂无。添加一个，即可在手机上与 Chela 对话。",
    "尚無。新增一個，即可在手機上與 Chela 對話。",
    "まだありません。追加するとスマートフォンから Chela と話せます。",
  ],
  "Add a bot": ["添加机器人", "新增機器人", "ボットを追加"],
  connected: ["已连接", "已連線", "接続中"],
  "not connected": ["未连接", "未連線", "未接続"],
  paused: ["已暂停", "已暫停", "一時停止中"],
  Pause: ["暂停", "暫停", "一時停止"],
  Resume: ["恢复", "繼續", "再開"],
  Remove: ["移除", "移除", "削除"],
  "{count} undelivered": ["{count} 条未送达", "{count} 則未送達", "未配信 {count} 件"],
  "{name} will be disconnected and its credentials removed. Its conversations stay.": [
    "{name} 将断开连接并删除凭据，对话会保留。",
    "{name} 將中斷連線並刪除憑證，對話會保留。",
    "{name} を切断し、認証情報を削除します。会話は残ります。",
  ],
  "Your linked accounts": ["你关联的账号", "你連結的帳號", "連携したアカウント"],
  "They act as you. From one, /continue goes on with a conversation that you began here.": [
    "它们以你的身份操作。在其中发送 /continue，即可继续在这里开始的对话。",
    "它們以你的身分操作。在其中傳送 /continue，即可繼續在這裡開始的對話。",
    "あなたとして操作できます。/continue を送ると、ここで始めた会話を続けられます。",
  ],
  "None yet. Add a bot, and link your account to it.": [
    "暂无。请先添加机器人，再关联你的账号。",
    "尚無。請先新增機器人，再連結你的帳號。",
    "まだありません。ボットを追加して、アカウントを連携してください。",
  ],
  "Link an account": ["关联账号", "連結帳號", "アカウントを連携"],
  Unlink: ["取消关联", "取消連結", "連携を解除"],
  "{name} will be a stranger again.": ["{name} 将重新成为陌生人。", "{name} 將重新成為陌生人。", "{name} は未登録の状態に戻ります。"],
});

export function ChatApps() {
  const [adding, setAdding] = useState(false);
  const channels = api.useQuery("get", "/api/channels", {}, live);
  const platforms = api.useQuery("get", "/api/platforms").data;
  const people = api.useQuery("get", "/api/people");
  const title = (name = "") => platforms?.find((platform) => platform.name === name.split("/")[0])?.title ?? name;
  const pause = useAction(({ name, paused }: { name: string; paused: boolean }) =>
    http.PATCH("/api/settings", { body: { changes: [{ path: ["channels", name, "paused"], value: paused || undefined }] } }),
  );
  const link = useAction(() => body(http.POST("/api/people/{id}/link", { params: { path: { id: "owner" } } })));
  const bots = channels.data?.filter(({ platform }) => platform);
  return (
    <div className="stack settings apart">
      <Listing
        title={t("Bots")}
        about={t("Each bot brings one agent to a chat app.")}
        empty={t("None yet. Add one to talk to Chela from your phone.")}
        add={[t("Add a bot"), () => setAdding(true)]}
        query={{ ...channels, data: bots }}
        row={({ name, platform, agent, paused = false, connected, last_error: error, waiting, given_up: dead }) => ({
          key: name,
          title: (
            <>
              {name} <Badge tone={paused ? "" : connected ? "good" : "bad"}>{t(paused ? "paused" : connected ? "connected" : "not connected")}</Badge>
            </>
          ),
          note: [title(platform), agent, waiting + dead > 0 && t("{count} undelivered", { count: waiting + dead }), !connected && error]
            .filter(Boolean)
            .join(" · "),
          extra: <Button onClick={() => pause.mutate({ name, paused: !paused })}>{t(paused ? "Resume" : "Pause")}</Button>,
          remove: [
            t("Remove"),
            t("{name} will be disconnected and its credentials removed. Its conversations stay.", { name }),
            () => http.DELETE("/api/channels/{name}", { params: { path: { name } } }),
          ],
        })}
      />
      <Listing
        title={t("Your linked accounts")}
        about={t("They act as you. From one, /continue goes on with a conversation that you began here.")}
        empty={t("None yet. Add a bot, and link your account to it.")}
        add={bots?.length ? [t("Link an account"), () => link.mutate()] : undefined}
        query={{ ...people, data: people.data?.find(({ id }) => id === "owner")?.accounts }}
        row={({ platform, id }) => ({
          key: `${platform} ${id}`,
          title: title(platform),
          note: id,
          remove: [
            t("Unlink"),
            t("{name} will be a stranger again.", { name: id }),
            () => http.DELETE("/api/accounts", { params: { query: { platform, id } } }),
          ],
        })}
      />
      {adding && (
        <Dialog title={t("Add a bot")} onClose={() => setAdding(false)}>
          <AddBot done={() => setAdding(false)} leave={t("Cancel")} taken={bots?.map(({ name }) => name)} />
        </Dialog>
      )}
      {link.data && (
        <Dialog title={t("Link an account")} onClose={link.reset}>
          <LinkAccount code={link.data} done={link.reset} />
        </Dialog>
      )}
    </div>
  );
}
