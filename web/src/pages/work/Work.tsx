import { lazy } from "react";
import { Route, Switch } from "wouter";
import { Page } from "../../ui/kit";
import { Board, Feed } from "./Board";
import { Jobs } from "./Jobs";
import { t } from "./words";
import "./work.css";

const World = lazy(() => import("../crew/World"));
const Plans = lazy(() => import("../crew/Plans"));

export default function Work() {
  return (
    <Page
      title={t("Work")}
      tabs={[
        ["/work", t("Tasks")],
        ["/work/jobs", t("Jobs")],
        ["/work/rules", t("Rules")],
        ["/work/crew", t("Crew"), "owner"],
        ["/work/plans", t("Goals and plans"), "owner"],
        ["/work/changes", t("Task history")],
      ]}
    >
      <Switch>
        <Route path="/work/jobs">{() => <Jobs key="jobs" />}</Route>
        <Route path="/work/rules">{() => <Jobs key="rules" rules />}</Route>
        <Route path="/work/crew" component={World} />
        <Route path="/work/plans/:id?" component={Plans} />
        <Route path="/work/changes" component={Feed} />
        <Route component={Board} />
      </Switch>
    </Page>
  );
}
