import { Route, Switch } from "wouter";
import { Page } from "../../ui/kit";
import { words } from "../../words";
import { Access } from "./Access";
import { Account } from "./Account";
import { ChatApps } from "./ChatApps";
import { Configuration } from "./Configuration";
import { Devices } from "./Devices";
import { General } from "./General";
import { People } from "./People";
import "./settings.css";

const t = words({
  General: ["通用", "一般", "一般"],
  Configuration: ["配置", "組態", "構成"],
  "Chat apps": ["聊天应用", "聊天軟體", "チャットアプリ"],
  People: ["人员", "人員", "ユーザー"],
  Account: ["账户", "帳戶", "アカウント"],
  Access: ["权限", "權限", "アクセス"],
  Devices: ["设备", "裝置", "デバイス"],
});

export default function Settings() {
  return (
    <Page
      title={t("Settings")}
      tabs={[
        ["/settings/general", t("General")],
        ["/settings/configuration", t("Configuration"), "owner"],
        ["/settings/chat-apps", t("Chat apps"), "owner"],
        ["/settings/people", t("People"), "admin"],
        ["/settings/access", t("Access"), "member"],
        ["/settings/devices", t("Devices")],
        ["/settings/account", t("Account")],
      ]}
    >
      <Switch>
        <Route path="/settings/configuration/*?" component={Configuration} />
        <Route path="/settings/chat-apps" component={ChatApps} />
        <Route path="/settings/people" component={People} />
        <Route path="/settings/account" component={Account} />
        <Route path="/settings/access" component={Access} />
        <Route path="/settings/devices" component={Devices} />
        <Route component={General} />
      </Switch>
    </Page>
  );
}
