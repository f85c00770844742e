import { Inbox as Tray } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { api, atLeast, http, isMe, live, type Schemas } from "../../api";
import { Approval } from "../../ui/Approval";
import { Button, confirm, Empty, Field, Loaded, Section, Time, toast, useAction } from "../../ui/kit";
import { words } from "../../words";
import { Proposals, useProposals } from "../memory/Proposals";
import { useNames } from "./words";

const t = words({
  Approvals: ["批准请求", "核准請求", "承認"],
  "People who ask to be let in": ["申请加入的人", "申請加入的人", "参加を希望している人"],
  "Nothing is waiting for you": ["没有等你处理的请求", "沒有等你處理的請求", "待っている依頼はありません"],
  "Requests for approval, strangers who write to your bot and memories to review show here.": [
    "批准请求、给机器人发消息的陌生人和待审核的记忆会显示在这里。",
    "核准請求、傳訊息給機器人的陌生人和待審核的記憶會顯示在這裡。",
    "承認依頼、ボットに書き込んだ知らない人、確認待ちのメモリーがここに表示されます。",
  ],
  "Expires:": ["过期时间：", "到期時間：", "期限："],
  "Code {code}": ["验证码 {code}", "驗證碼 {code}", "コード {code}"],
  Role: ["角色", "角色", "役割"],
  guest: ["访客", "訪客", "ゲスト"],
  member: ["成员", "成員", "メンバー"],
  admin: ["管理员", "管理員", "管理者"],
  "Can chat, but runs no commands and has none of your files.": [
    "可以对话，但不能运行命令，也看不到你的文件。",
    "可以對話，但不能執行指令，也看不到你的檔案。",
    "会話はできますが、コマンドやあなたのファイルは使えません。",
  ],
  "Can also run commands, in a workspace of their own.": [
    "还可以在自己的工作区运行命令。",
    "還可以在自己的工作區執行指令。",
    "自分のワークスペースでコマンドも実行できます。",
  ],
  "Can also answer other people's requests for approval.": [
    "还可以批准其他人的请求。",
    "還可以核准其他人的請求。",
    "他の人の承認依頼にも回答できます。",
  ],
  "Let in": ["允许加入", "允許加入", "参加を許可"],
  "{name} was let in.": ["已允许 {name} 加入。", "已允許 {name} 加入。", "{name} の参加を許可しました。"],
  Refuse: ["拒绝", "拒絕", "拒否"],
  "{name} will get no answer for a day.": [
    "{name} 在一天内不会收到任何回复。",
    "{name} 在一天內不會收到任何回覆。",
    "{name} には 1 日間応答しません。",
  ],
});

const roles = {
  guest: "Can chat, but runs no commands and has none of your files.",
  member: "Can also run commands, in a workspace of their own.",
  admin: "Can also answer other people's requests for approval.",
} as const;
type Role = keyof typeof roles;

function Stranger({ pairing: { code, name, handle, account, expires } }: { pairing: Schemas["Pairing"] }) {
  const [role, setRole] = useState<Role>("guest");
  const params = { path: { code } };
  const admit = useAction(() => http.POST("/api/pairings/{code}", { params, body: { role } }), {
    done: () => toast(t("{name} was let in.", { name })),
  });
  const refuse = useAction(() => http.DELETE("/api/pairings/{code}", { params }));
  return (
    <fieldset className="card stack" aria-label={name} disabled={admit.isPending || refuse.isPending}>
      <div>
        <strong>
          <bdi>{name}</bdi>
        </strong>
        <p className="soft">{[handle, `${account.platform} ${account.id}`, t("Code {code}", { code })].filter(Boolean).join(" · ")}</p>
        <small>
          {t("Expires:")} <Time at={expires} />
        </small>
      </div>
      <Field label={t("Role")} hint={t(roles[role])}>
        <select value={role} onChange={(event) => setRole(event.target.value as Role)}>
          {(Object.keys(roles) as Role[])
            .filter((name) => name !== "admin" || atLeast("owner"))
            .map((name) => (
              <option key={name} value={name}>
                {t(name)}
              </option>
            ))}
        </select>
      </Field>
      <div className="row">
        <Button look="primary" onClick={() => admit.mutate()}>
          {t("Let in")}
        </Button>
        <Button
          look="danger"
          onClick={async () => (await confirm(t("{name} will get no answer for a day.", { name }), t("Refuse"))) && refuse.mutate()}
        >
          {t("Refuse")}
        </Button>
      </div>
    </fieldset>
  );
}

export function Inbox() {
  const approvals = api.useQuery("get", "/api/approvals", {}, live);
  const pairings = api.useQuery("get", "/api/pairings", {}, atLeast("admin") ? live : { enabled: false, initialData: [] });
  const proposals = useProposals();
  const nameOf = useNames();
  return (
    <>
      <Loaded query={approvals}>
        {(all) =>
          !!all?.length && (
            <Section title={t("Approvals")}>
              {all.map((request) => (
                <div key={request.code} className="stack">
                  <small>
                    {nameOf(request.from.id, request.from.name)} · {request.conversation.agent} ·{" "}
                    {(atLeast("owner") || isMe(request.conversation.owner)) && (
                      <>
                        <Link href={`/chat/${request.conversation.id}`}>{request.conversation.title || request.conversation.name}</Link> ·{" "}
                      </>
                    )}
                    {t("Expires:")} <Time at={request.expires} />
                  </small>
                  <Approval request={request} />
                </div>
              ))}
            </Section>
          )
        }
      </Loaded>
      <Loaded query={pairings}>
        {(all) =>
          !!all?.length && (
            <Section title={t("People who ask to be let in")}>
              <div className="grid">
                {all.map((pairing) => (
                  <Stranger key={pairing.code} pairing={pairing} />
                ))}
              </div>
            </Section>
          )
        }
      </Loaded>
      <Proposals />
      {[approvals, pairings, proposals].every((query) => query.isSuccess && !query.data?.length) && (
        <Empty icon={Tray} title={t("Nothing is waiting for you")}>
          {t("Requests for approval, strangers who write to your bot and memories to review show here.")}
        </Empty>
      )}
    </>
  );
}
