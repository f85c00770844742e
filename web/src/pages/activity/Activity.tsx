import { Route, Switch } from "wouter";
import { Page, type Tab } from "../../ui/kit";
import "./activity.css";
import { Health } from "./Health";
import { Inbox } from "./Inbox";
import { Log } from "./Log";
import { Replay } from "./Replay";
import { Turns } from "./Turns";
import { Usage } from "./Usage";
import { t } from "./words";

export default function Activity() {
  const tabs: Tab[] = [
    ["/activity/inbox", t("Inbox")],
    ["/activity/turns", t("Turns"), "owner"],
    ["/activity/log", t("Log"), "owner"],
    ["/activity/usage", t("Usage"), "admin"],
    ["/activity/health", t("Health"), "owner"],
  ];
  return (
    <Switch>
      <Route path="/activity/replay/:id/:seq">{({ id, seq }) => <Replay id={id} seq={Number(seq)} />}</Route>
      <Route>
        <Page title={t("Activity")} tabs={tabs}>
          <Switch>
            <Route path="/activity/turns" component={Turns} />
            <Route path="/activity/log" component={Log} />
            <Route path="/activity/usage" component={Usage} />
            <Route path="/activity/health" component={Health} />
            <Route component={Inbox} />
          </Switch>
        </Page>
      </Route>
    </Switch>
  );
}
