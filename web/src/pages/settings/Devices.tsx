import { Bell, BellOff } from "lucide-react";
import { useState } from "react";
import { encode } from "uqr";
import { ApiError, api, atLeast, body, deviceKey, http, live, type Schemas } from "../../api";
import { stored, useStore } from "../../store";
import { Badge, Button, copy, Dialog, Field, Loaded, Problem, Section, useAction } from "../../ui/kit";
import { relative, words } from "../../words";
import { Listing } from "./Listing";
import { canNotify, notified, subscribe, unsubscribe } from "./worker";

const t = words({
  Devices: ["设备", "裝置", "デバイス"],
  "Each of these browsers acts as you.": [
    "这些浏览器都以你的身份操作。",
    "這些瀏覽器都以你的身分操作。",
    "これらのブラウザーはあなたとして操作できます。",
  ],
  "Add a device": ["添加设备", "新增裝置", "デバイスを追加"],
  "This device": ["本设备", "這部裝置", "このデバイス"],
  "Signed in {time}": ["登录：{time}", "登入：{time}", "ログイン：{time}"],
  "Used {time}": ["上次使用：{time}", "上次使用：{time}", "最終使用：{time}"],
  "Sign out": ["退出登录", "登出", "ログアウト"],
  "{name} will need a password or a new link to sign in again.": [
    "{name} 需要密码或新的链接才能再次登录。",
    "{name} 需要密碼或新的連結才能再次登入。",
    "{name} で再びログインするにはパスワードか新しいリンクが必要です。",
  ],
  Notifications: ["通知", "通知", "通知"],
  "For approvals, reminders, and answers that come while you are away.": [
    "用于批准请求、提醒，以及你离开时收到的回复。",
    "用於核准請求、提醒，以及你離開時收到的回覆。",
    "承認の依頼、リマインダー、離れている間の返信を知らせます。",
  ],
  "Turn on for this device": ["在本设备上开启", "在這部裝置上開啟", "このデバイスでオンにする"],
  "Turn off for this device": ["在本设备上关闭", "在這部裝置上關閉", "このデバイスでオフにする"],
  "Notifications need an https address. On an iPhone or iPad, first add Chela to the Home Screen from the Share menu.": [
    "通知需要 https 地址。在 iPhone 或 iPad 上，请先通过分享菜单将 Chela 添加到主屏幕。",
    "通知需要 https 網址。在 iPhone 或 iPad 上，請先從分享選單將 Chela 加入主畫面。",
    "通知には https のアドレスが必要です。iPhone や iPad では、先に共有メニューからホーム画面に追加してください。",
  ],
  "The browser blocks notifications from Chela. Allow them in its settings for this site.": [
    "浏览器阻止了 Chela 的通知。请在网站设置中允许。",
    "瀏覽器封鎖了 Chela 的通知。請在網站設定中允許。",
    "ブラウザーが Chela の通知をブロックしています。サイトの設定で許可してください。",
  ],
  "Chela listens on this machine only, so a phone cannot reach it directly. With Tailscale on both, run the command below here and give the address that it prints. A tunnel to the same port works too.":
    [
      "Chela 只监听本机，手机无法直接访问。在两台设备上安装 Tailscale 后，在本机运行下面的命令，并填入它输出的地址。也可以使用指向同一端口的隧道。",
      "Chela 只監聽本機，手機無法直接連線。在兩部裝置安裝 Tailscale 後，在本機執行下方指令，並填入它顯示的網址。也可以使用指向同一連接埠的通道。",
      "Chela はこのマシン内でのみ待ち受けているため、スマートフォンから直接は届きません。両方に Tailscale を入れてここで下のコマンドを実行し、表示されたアドレスを入力してください。同じポートへのトンネルも使えます。",
    ],
  "Address that the device can reach": ["设备可访问的地址", "裝置可連線的網址", "デバイスから届くアドレス"],
  "Its name is added to Chela's host names.": [
    "其名称会加入 Chela 的主机名。",
    "其名稱會加入 Chela 的主機名稱。",
    "その名前は Chela のホスト名に追加されます。",
  ],
  "Give an address such as https://chela.example.org.": [
    "请输入类似 https://chela.example.org 的地址。",
    "請輸入類似 https://chela.example.org 的網址。",
    "https://chela.example.org のようなアドレスを入力してください。",
  ],
  "Show the code": ["显示二维码", "顯示 QR 碼", "コードを表示"],
  "QR code of the link": ["链接的二维码", "連結的 QR 碼", "リンクの QR コード"],
  "Scan it with the device's camera, or open the link there. It works once, for 15 minutes.": [
    "用设备的相机扫描，或在设备上打开链接。仅可使用一次，15 分钟内有效。",
    "用裝置的相機掃描，或在裝置上開啟連結。僅能使用一次，15 分鐘內有效。",
    "デバイスのカメラで読み取るか、リンクを開いてください。15 分以内に 1 回だけ使えます。",
  ],
  "This address works only in a browser on the same machine.": [
    "此地址只能在同一台机器的浏览器中使用。",
    "此網址只能在同一部機器的瀏覽器中使用。",
    "このアドレスは同じマシンのブラウザーでのみ使えます。",
  ],
  "Without https, others on the network can read the traffic, and there are no notifications.": [
    "没有 https 时，网络中的其他人可以看到通信内容，也无法使用通知。",
    "沒有 https 時，網路上的其他人可以看到通訊內容，也無法使用通知。",
    "https でない場合、同じネットワークの人に通信を読まれるおそれがあり、通知も使えません。",
  ],
});

export function Devices() {
  const [adding, setAdding] = useState(false);
  const invite = useAction(() => body(http.POST("/api/devices")));
  const on = useStore(notified);
  const toggle = useAction(
    async () => {
      if (on) return unsubscribe();
      if ((await Notification.requestPermission()) === "granted") return subscribe();
      throw new Error(t("The browser blocks notifications from Chela. Allow them in its settings for this site."));
    },
    { inline: true },
  );
  async function signOut({ id, current }: Schemas["Device"]) {
    await http.DELETE("/api/devices/{id}", { params: { path: { id } } });
    if (current) deviceKey.set("");
  }
  return (
    <div className="stack settings apart">
      <Listing
        title={t("Devices")}
        about={t("Each of these browsers acts as you.")}
        add={[t("Add a device"), () => (atLeast("owner") ? setAdding(true) : invite.mutate())]}
        query={api.useQuery("get", "/api/devices", {}, live)}
        row={(device) => ({
          key: device.id,
          title: (
            <>
              {device.name} {device.current && <Badge tone="good">{t("This device")}</Badge>}
            </>
          ),
          note: `${t("Signed in {time}", { time: relative(device.created) })} · ${t("Used {time}", { time: relative(device.used) })}`,
          remove: [t("Sign out"), t("{name} will need a password or a new link to sign in again.", { name: device.name }), () => signOut(device)],
        })}
      />
      <Section title={t("Notifications")}>
        <p className="soft">{t("For approvals, reminders, and answers that come while you are away.")}</p>
        {canNotify() ? (
          <div className="row">
            <Button icon={on ? BellOff : Bell} disabled={toggle.isPending} onClick={() => toggle.mutate()}>
              {t(on ? "Turn off for this device" : "Turn on for this device")}
            </Button>
          </div>
        ) : (
          <p>{t("Notifications need an https address. On an iPhone or iPad, first add Chela to the Home Screen from the Share menu.")}</p>
        )}
        <Problem error={toggle.error} />
      </Section>
      {invite.data && (
        <Dialog title={t("Add a device")} onClose={invite.reset}>
          <Invitation link={new URL(`/#/sign-in/${invite.data.code}`, location.origin)} />
        </Dialog>
      )}
      {adding && <Pairing onClose={() => setAdding(false)} />}
    </div>
  );
}

export const lastAddress = stored("address", "");

export const isLoopback = (host: string) => /^(localhost|127\.[\d.]+|\[::1\])$/.test(host);

const hostsOf = (file: Schemas["ConfigFile"]) => (file.values as { server?: { hosts?: string[] } } | undefined)?.server?.hosts ?? [];

function Pairing({ onClose }: { onClose(): void }) {
  const file = api.useQuery("get", "/api/settings");
  const invite = useAction(
    async (typed: string) => {
      const address = typed.includes("://") ? typed : `${/^[\d.]+(:\d+)?$|^localhost/.test(typed) ? "http" : "https"}://${typed}`;
      if (!/^https?:/i.test(address) || !URL.canParse(address)) throw new ApiError(400, t("Give an address such as https://chela.example.org."));
      const { origin, hostname } = new URL(address);
      const hosts = hostsOf(await body(http.GET("/api/settings")));
      if (!/^(localhost|[\d.]+|\[.*\])$/.test(hostname) && !hosts.some((host) => host.toLowerCase() === hostname)) {
        await http.PATCH("/api/settings", { body: { changes: [{ path: ["server", "hosts"], value: [...hosts, hostname] }] } });
      }
      if (!isLoopback(hostname)) lastAddress.set(origin);
      return new URL(`${origin}/#/sign-in/${(await body(http.POST("/api/devices"))).code}`);
    },
    { inline: true },
  );
  return (
    <Dialog title={t("Add a device")} onClose={onClose}>
      {invite.data ? (
        <Invitation link={invite.data} />
      ) : (
        <Loaded query={file}>
          {(file) => {
            const outside = isLoopback(location.hostname) ? "" : location.origin;
            const known = [
              ...new Set([outside, lastAddress.get(), ...hostsOf(file).map((host) => `https://${host}`), ...(file.addresses ?? [])]),
            ].filter(Boolean);
            return (
              <form
                className="stack"
                onSubmit={(event) => [event.preventDefault(), invite.mutate(String(new FormData(event.currentTarget).get("address")).trim())]}
              >
                {!file.addresses?.length && !outside && (
                  <>
                    <p>
                      {t(
                        "Chela listens on this machine only, so a phone cannot reach it directly. With Tailscale on both, run the command below here and give the address that it prints. A tunnel to the same port works too.",
                      )}
                    </p>
                    <code className="card">tailscale serve --bg {file.port}</code>
                  </>
                )}
                <Field label={t("Address that the device can reach")} hint={t("Its name is added to Chela's host names.")}>
                  <input
                    name="address"
                    list="addresses"
                    required
                    inputMode="url"
                    autoCapitalize="off"
                    defaultValue={known[0]}
                    placeholder="https://chela.example.ts.net"
                  />
                </Field>
                <datalist id="addresses">
                  {[...new Set([...known, location.origin])].map((address) => (
                    <option key={address} value={address} />
                  ))}
                </datalist>
                <Problem error={invite.error} />
                <Button type="submit" look="primary" disabled={invite.isPending}>
                  {t("Show the code")}
                </Button>
              </form>
            );
          }}
        </Loaded>
      )}
    </Dialog>
  );
}

function Invitation({ link }: { link: URL }) {
  const { size, data } = encode(link.href, { border: 4, ecc: "M" });
  return (
    <>
      <svg className="qr" role="img" aria-label={t("QR code of the link")} viewBox={`0 0 ${size} ${size}`} shapeRendering="crispEdges">
        <path d={data.flatMap((row, y) => row.map((dark, x) => (dark ? `M${x} ${y}h1v1h-1z` : ""))).join("")} />
      </svg>
      <p>{t("Scan it with the device's camera, or open the link there. It works once, for 15 minutes.")}</p>
      {isLoopback(link.hostname) ? (
        <p className="warn">{t("This address works only in a browser on the same machine.")}</p>
      ) : (
        link.protocol === "http:" && (
          <p className="warn">{t("Without https, others on the network can read the traffic, and there are no notifications.")}</p>
        )
      )}
      <div className="row nowrap">
        <code className="grow pre">{link.href}</code>
        <Button onClick={() => copy(link.href)}>{t("Copy")}</Button>
      </div>
    </>
  );
}
