import { Link } from "wouter";
import { api, http, type Schemas } from "../../api";
import { Code } from "../../ui/Code";
import { Badge, Button, confirm, Dialog, Loaded, Problem, Time, useAction } from "../../ui/kit";
import { named, percent, said, t } from "./words";

const tones: Record<string, "good" | "warn" | "bad"> = { ready: "warn", unreviewed: "warn", watched: "good", kept: "good", "rolled back": "bad" };

export const State = ({ of }: { of: string }) => <Badge tone={tones[of]}>{named(of)}</Badge>;

export function Review({ id, onClose }: { id: string; onClose(): void }) {
  const proposal = api.useQuery("get", "/api/learning/proposals/{id}", { params: { path: { id } } });
  return (
    <Dialog wide title={proposal.data ? named(proposal.data.kind) : t("Review")} onClose={onClose}>
      <Loaded query={proposal}>{(p) => <Case p={p} onClose={onClose} />}</Loaded>
    </Dialog>
  );
}

function Case({ p, onClose }: { p: Schemas["Proposal"]; onClose(): void }) {
  const decide = useAction(
    (verb: "approve" | "reject" | "rollback") =>
      http.POST("/api/learning/proposals/{id}/{verb}", { params: { path: { id: p.id, verb }, query: { version: p.version } } }),
    { done: onClose, inline: true },
  );
  const reject = async () => (await confirm(t("Reject this proposal? It cannot be approved afterwards."), t("Reject"))) && decide.mutate("reject");
  const rollBack = async () => (await confirm(t("Take this change back? It cannot be applied again."), t("Roll back"))) && decide.mutate("rollback");
  return (
    <div className="stack case">
      <p>
        <strong>{p.title}</strong> <State of={p.state} />
      </p>
      <p className="soft">
        {said(p.why)} {said(p.note ?? "")}
      </p>
      {p.after.turns > 0 && (
        <p>
          {t("Outcomes: {before} before, {after} since. Turns: {n}.", {
            before: percent(p.before.mean),
            after: percent(p.after.mean),
            n: p.after.turns,
          })}
        </p>
      )}
      {p.changes.map((change) => (
        <div key={change.name} className="stack">
          <Code text={change.diff} language="diff" />
          {change.shared && <small className="warn">{t("Every agent and person has this skill.")}</small>}
        </div>
      ))}
      {p.evidence.length > 0 && (
        <>
          <h3>{t("Evidence")}</h3>
          <ul className="list">
            {p.evidence.map((turn) => (
              <li key={`${turn.conversation} ${turn.seq}`} className="learned">
                <Link href={`/activity/replay/${turn.conversation}/${turn.seq}`}>{turn.request || t("Details")}</Link>
                <small>
                  {t("Outcome {n}", { n: percent(turn.outcome) })} · {turn.signals.map(named).join(" · ")} · <Time at={turn.at} />
                </small>
              </li>
            ))}
          </ul>
        </>
      )}
      <h3>{t("Checks")}</h3>
      <ul className="list">
        {p.checks.map((check) => (
          <li key={check.name} className="learned">
            <span className="row between">
              {named(check.name)} <Badge tone={check.passed ? "good" : "bad"}>{t(check.passed ? "Passed" : "Failed")}</Badge>
            </span>
            {check.detail && <small>{said(check.detail)}</small>}
            {check.name === "trial" &&
              p.replays?.map((replay, i) => (
                <small key={String(i)}>
                  {t("Replay {n}: {without} without the change, {with} with it", {
                    n: i + 1,
                    without: percent(replay.without.score),
                    with: percent(replay.with.score),
                  })}
                </small>
              ))}
          </li>
        ))}
      </ul>
      <Problem error={decide.error} />
      <fieldset className="row end" disabled={decide.isPending}>
        {(p.state === "ready" || p.state === "deferred") && (
          <Button look="danger" onClick={reject}>
            {t("Reject")}
          </Button>
        )}
        {p.state === "ready" && (
          <Button look="primary" onClick={() => decide.mutate("approve")}>
            {t("Approve")}
          </Button>
        )}
        {(p.state === "watched" || p.state === "kept") && (
          <Button look="danger" onClick={rollBack}>
            {t("Roll back")}
          </Button>
        )}
      </fieldset>
    </div>
  );
}
