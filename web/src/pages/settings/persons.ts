import { request } from "../../api";
import { confirm } from "../../ui/kit";
import { save } from "../../ui/save";
import { words } from "../../words";

export const t = words({
  People: ["人员", "人員", "ユーザー"],
  "Invite people here, or let in those who write to your bot under Activity.": [
    "在这里邀请他人，或在“动态”中允许给机器人发消息的人加入。",
    "在這裡邀請他人，或在「動態」中允許傳訊息給機器人的人加入。",
    "ここで招待するか、ボットに書き込んだ人を「活動」で許可します。",
  ],
  "Add a person": ["添加人员", "新增人員", "ユーザーを追加"],
  You: ["你", "你", "あなた"],
  owner: ["所有者", "擁有者", "オーナー"],
  admin: ["管理员", "管理員", "管理者"],
  member: ["成员", "成員", "メンバー"],
  guest: ["访客", "訪客", "ゲスト"],
  Role: ["角色", "角色", "役割"],
  "Guests chat. Members also run commands, and have jobs and secrets. Admins also approve, and let people in.": [
    "访客可以对话。成员还能运行命令，并拥有定时任务和密钥。管理员还能批准请求、允许他人加入。",
    "訪客可以對話。成員還能執行指令，並擁有排程工作與密鑰。管理員還能核准請求、允許他人加入。",
    "ゲストは会話のみ。メンバーはコマンド、ジョブ、シークレットも使えます。管理者は承認と参加の許可もできます。",
  ],
  "Role of {name}": ["{name} 的角色", "{name} 的角色", "{name} の役割"],
  "More for {name}": ["{name} 的更多操作", "{name} 的更多操作", "{name} のその他の操作"],
  Remove: ["移除", "移除", "削除"],
  "{name} will be a stranger again.": ["{name} 将重新成为陌生人。", "{name} 將重新成為陌生人。", "{name} は未登録の状態に戻ります。"],
  Account: ["账号", "帳號", "アカウント"],
  "Such as telegram:1001, or email: and an address.": [
    "如 telegram:1001，或 email: 加邮箱地址。",
    "如 telegram:1001，或 email: 加電子郵件地址。",
    "例：telegram:1001、または email: に続けてアドレス。",
  ],
  "Link an account": ["关联账号", "連結帳號", "アカウントを連携"],
  "New invitation": ["新的邀请", "新的邀請", "新しい招待"],
  "Invitation for {name}": ["{name} 的邀请", "{name} 的邀請", "{name} への招待"],
  "Give them one of these. It works once, for a week, and whoever uses it becomes them.": [
    "请将其中一项交给对方。仅可使用一次，一周内有效；使用者将获得其身份。",
    "請將其中一項交給對方。僅能使用一次，一週內有效；使用者將取得其身分。",
    "どちらかを本人に渡してください。1 週間以内に 1 回だけ使え、使った人がそのユーザーになります。",
  ],
  "In a browser": ["在浏览器中打开", "在瀏覽器中開啟", "ブラウザーで開く"],
  "To a bot": ["发给机器人", "傳給機器人", "ボットに送る"],
  "This address works only on this machine. Adding a device under Devices sets up one that others can reach.": [
    "此地址只能在本机使用。在“设备”中添加设备即可设置他人可访问的地址。",
    "此網址只能在本機使用。在「裝置」中新增裝置即可設定他人可連線的網址。",
    "このアドレスはこのマシンでのみ使えます。「デバイス」でデバイスを追加すると、外から届くアドレスを設定できます。",
  ],
  "Export data": ["导出数据", "匯出資料", "データを書き出す"],
  "Erase data": ["清除数据", "清除資料", "データを消去"],
  "{name} will be removed, with their conversations, memories, jobs and files. This cannot be undone.": [
    "将移除 {name} 及其对话、记忆、定时任务和文件，且无法撤销。",
    "將移除 {name} 及其對話、記憶、排程工作與檔案，且無法復原。",
    "{name} とその会話、メモリー、ジョブ、ファイルを削除します。元に戻せません。",
  ],
  Directory: ["通讯录", "通訊錄", "ディレクトリ"],
  "People can come from the shared wiki's folder “people”, or from a Notion database that is named under Configuration.": [
    "人员可来自共享维基的 people 文件夹，或“配置”中指定的 Notion 数据库。",
    "人員可來自共用維基的 people 資料夾，或「組態」中指定的 Notion 資料庫。",
    "共有 Wiki の people フォルダー、または「構成」で指定した Notion データベースから取り込めます。",
  ],
  Compare: ["比较", "比較", "比較する"],
  "Make these changes": ["应用这些更改", "套用這些變更", "変更を適用"],
  "Everyone is as the directory says.": ["所有人都与通讯录一致。", "所有人都與通訊錄一致。", "全員がディレクトリと一致しています。"],
  "You are {name}, with the role {role}.": ["你是 {name}，角色为{role}。", "你是 {name}，角色為{role}。", "あなたは {name}（{role}）です。"],
  Password: ["密码", "密碼", "パスワード"],
  "With a password you can sign in on any device. Setting one signs your other devices out.": [
    "有了密码即可在任何设备上登录。设置密码会让你的其他设备退出登录。",
    "有了密碼即可在任何裝置上登入。設定密碼會將你的其他裝置登出。",
    "パスワードがあればどの端末からでもサインインできます。設定すると他の端末はサインアウトされます。",
  ],
  "Set a password": ["设置密码", "設定密碼", "パスワードを設定"],
  "Change the password": ["更改密码", "變更密碼", "パスワードを変更"],
  Login: ["登录名", "登入名稱", "ログイン名"],
  "Present password": ["当前密码", "目前的密碼", "現在のパスワード"],
  "New password": ["新密码", "新密碼", "新しいパスワード"],
  "At least 12 characters.": ["至少 12 个字符。", "至少 12 個字元。", "12 文字以上。"],
  "Your data": ["你的数据", "你的資料", "あなたのデータ"],
  "Your conversations, memories, jobs, tasks and files. The owner of this Chela can read them too.": [
    "你的对话、记忆、定时任务、任务和文件。此 Chela 的所有者也可以查看。",
    "你的對話、記憶、排程工作、任務與檔案。此 Chela 的擁有者也可以查看。",
    "あなたの会話、メモリー、ジョブ、タスク、ファイル。この Chela のオーナーも閲覧できます。",
  ],
});

export const exportPerson = async (id: string) => save(await (await request(`/api/people/${id}/export`)).blob(), `chela-${id}.zip`);

export async function erasePerson({ id, name }: { id: string; name: string }) {
  const question = t("{name} will be removed, with their conversations, memories, jobs and files. This cannot be undone.", { name });
  if (await confirm(question, t("Erase data"))) await request(`/api/people/${id}/erase`, { method: "POST" });
}
