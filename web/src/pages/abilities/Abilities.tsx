import { Route, Switch } from "wouter";
import { Page } from "../../ui/kit";
import { words } from "../../words";
import { Learning } from "../learning/Learning";
import { Persona } from "../learning/Persona";
import { Standing } from "../learning/Standing";
import "./abilities.css";
import { Odoo } from "./Odoo";
import { Servers } from "./Servers";
import { Skills } from "./Skills";
import { Tools } from "./Tools";

const t = words({
  Skills: ["技能", "技能", "スキル"],
  "MCP servers": ["MCP 服务器", "MCP 伺服器", "MCP サーバー"],
  Tools: ["工具", "工具", "ツール"],
  Learning: ["学习", "學習", "学習"],
  Standing: ["表现", "表現", "実績"],
  Persona: ["人设", "人設", "人格"],
});

export default function Abilities() {
  const tabs: [string, string][] = [
    ["/abilities/skills", t("Skills")],
    ["/abilities/mcp", t("MCP servers")],
    ["/abilities/odoo", "Odoo"],
    ["/abilities/tools", t("Tools")],
    ["/abilities/learning", t("Learning")],
    ["/abilities/standing", t("Standing")],
    ["/abilities/persona", t("Persona")],
  ];
  return (
    <Page title={t("Abilities")} tabs={tabs}>
      <Switch>
        <Route path="/abilities/mcp" component={Servers} />
        <Route path="/abilities/odoo" component={Odoo} />
        <Route path="/abilities/tools" component={Tools} />
        <Route path="/abilities/learning" component={Learning} />
        <Route path="/abilities/standing" component={Standing} />
        <Route path="/abilities/persona" component={Persona} />
        <Route component={Skills} />
      </Switch>
    </Page>
  );
}
