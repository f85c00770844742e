import { keepPreviousData } from "@tanstack/react-query";
import { ArrowLeft, Network, Plus } from "lucide-react";
import { useState } from "react";
import { Link, useLocation, useParams } from "wouter";
import { api, body, http, type Schemas } from "../../api";
import { Code } from "../../ui/Code";
import { Badge, Button, confirm, Dialog, Empty, Field, Loaded, Time, useAction } from "../../ui/kit";
import { Markdown } from "../../ui/Markdown";
import { count, dollars } from "../../words";
import { AgentChoice, Form, useForm } from "../memory/shared";
import { type Phrase, t } from "./words";
import "./crew.css";

type Plan = Schemas["CrewPlan"];
type Step = Schemas["CrewStep"];

/** Sub-agents come and go faster than the rest of the app changes. */
export const brisk = { refetchInterval: 1500 };

const kinds = { delegation: "Delegation", workflow: "Workflow", goal: "Goal", fork: "Fork" } as const;
const duties = { planning: "Plan the next steps", judging: "Choose the best branch", verifying: "Check that the goal is reached" } as const;
const states = {
  waiting: ["Waiting", ""],
  working: ["Working", "warn"],
  checking: ["Being checked", "warn"],
  ready: ["Ready", ""],
  merging: ["Merging", "warn"],
  done: ["Done", "good"],
  failed: ["Failed", "bad"],
  conflict: ["Could not be merged", "bad"],
  skipped: ["Skipped", ""],
  lost: ["Lost", ""],
  stuck: ["Stuck", "bad"],
  spent: ["Out of budget", "bad"],
  stopped: ["Stopped", ""],
} as const;

export const taskOf = (step: Step) => (step.duty ? t(duties[step.duty]) : step.task);

const Status = ({ state, asking }: { state: keyof typeof states; asking?: boolean }) => (
  <Badge tone={states[state][1]}>{t(asking ? "Needs approval" : states[state][0])}</Badge>
);

export default function Plans() {
  const { id } = useParams();
  return id ? <OnePlan id={id} /> : <List />;
}

function List() {
  const [limit, setLimit] = useState(30);
  const [adding, add] = useState(false);
  const plans = api.useQuery(
    "get",
    "/api/plans",
    { params: { query: { limit } } },
    { refetchInterval: 50 * limit, placeholderData: keepPreviousData },
  );
  return (
    <>
      <div className="row end">
        <Button look="primary" icon={Plus} onClick={() => add(true)}>
          {t("New goal")}
        </Button>
      </div>
      <Loaded query={plans}>
        {(all) =>
          all?.length ? (
            <>
              <ul className="list">
                {all.map(({ id, title, kind, state, steps, parent, at }) => (
                  <li key={id} className="plan-row">
                    <Link className="clip" href={`/work/plans/${id}`}>
                      {title}
                    </Link>
                    <Status state={state} asking={steps?.some((step) => step.asking)} />
                    <small>
                      {t(kinds[kind])} · {parent.agent} ·{" "}
                      {t("{done} of {all} steps done", { done: steps?.filter((step) => step.state === "done").length ?? 0, all: steps?.length ?? 0 })}{" "}
                      · <Time at={at} />
                    </small>
                  </li>
                ))}
              </ul>
              {all.length >= limit && limit < 1000 && <Button onClick={() => setLimit(Math.min(limit * 3, 1000))}>{t("Show more")}</Button>}
            </>
          ) : (
            <Empty icon={Network} title={t("No plans yet")}>
              {t("Set a goal here, or ask in a chat for work to be split among sub-agents.")}
            </Empty>
          )
        }
      </Loaded>
      {adding && <NewGoal close={() => add(false)} />}
    </>
  );
}

function NewGoal({ close }: { close(): void }) {
  const [, go] = useLocation();
  const [{ text, usd }, bind] = useForm({ text: "", usd: "" });
  const [agent, setAgent] = useState("main");
  const start = useAction(() => body(http.POST("/api/goals", { body: { text, agent, max_usd: Number(usd), attended: true } })), {
    done: ({ id }) => go(`/work/plans/${id}`),
    inline: true,
  });
  return (
    <Dialog title={t("New goal")} onClose={close}>
      <Form action={start} onCancel={close}>
        <Field label={t("What should be achieved?")} hint={t("Say how to tell that it is done.")}>
          <textarea required rows={4} {...bind("text")} />
        </Field>
        <Field label={t("The most that it may spend, in dollars")} hint={t("If empty, the budget of a turn that no one watches.")}>
          <input type="number" min="0.01" step="any" {...bind("usd")} />
        </Field>
        <AgentChoice value={agent} onChange={setAgent} />
      </Form>
    </Dialog>
  );
}

function spending({ usd, tokens, max_usd, max_tokens }: Plan["budget"]) {
  const of = (used: string, most: string | 0 | undefined) => (most ? t("{used} of {most}", { used, most }) : used);
  const money = usd > 0 && of(dollars(usd), max_usd && dollars(max_usd));
  return [money, t("{n} tokens", { n: of(count(tokens), max_tokens && count(max_tokens)) })].filter(Boolean).join(" · ");
}

function OnePlan({ id }: { id: string }) {
  const params = { path: { id } };
  const query = api.useQuery(
    "get",
    "/api/plans/{id}",
    { params },
    { refetchInterval: ({ state }) => state.data?.state === "working" && brisk.refetchInterval },
  );
  const [opened, open] = useState<string>();
  const stop = useAction(
    async () =>
      (await confirm(t("Stop this and all its sub-agents? It cannot be resumed."), t("Stop"))) && http.POST("/api/plans/{id}/stop", { params }),
  );
  return (
    <>
      <Link className="row" href="/work/plans">
        <ArrowLeft aria-hidden /> {t("All plans")}
      </Link>
      <Loaded query={query}>
        {(plan) => {
          const steps = plan.steps ?? [];
          const shown = steps.find((step) => step.id === opened);
          return (
            <div className="stack">
              <h2>{plan.title}</h2>
              <div className="row">
                <Status state={plan.state} />
                <small className="plan-facts">
                  {t(kinds[plan.kind])} · <Time at={plan.at} /> · {spending(plan.budget)}
                </small>
                <Link href={`/chat/${plan.conversation}`}>{t("Open its conversation")}</Link>
                {plan.state === "working" && (
                  <Button look="danger" onClick={() => stop.mutate()}>
                    {t("Stop")}
                  </Button>
                )}
              </div>
              {plan.reason && <Markdown text={plan.reason} />}
              {plan.kind === "fork" ? (
                <div className="branches">
                  {steps.map((step) => (
                    <section
                      key={step.id}
                      className={`card stack ${step.id === plan.winner ? "winner" : ""} ${step.duty ?? ""}`}
                      aria-label={step.id}
                    >
                      <h3>
                        {step.duty ? t("evaluator") : step.id} {step.id === plan.winner && <Badge tone="good">{t("Winner")}</Badge>}
                      </h3>
                      <Work step={step} />
                    </section>
                  ))}
                </div>
              ) : (
                <Graph steps={steps} open={open} />
              )}
              {shown && (
                <Dialog title={shown.id ?? ""} wide onClose={() => open(undefined)}>
                  <Work step={shown} />
                </Dialog>
              )}
            </div>
          );
        }}
      </Loaded>
    </>
  );
}

const [wide, high, across, down] = [200, 88, 250, 104];

/** Each step stands to the right of all that it waited for. A round follows its planning, and that follows the round before. */
function Graph({ steps, open }: { steps: Step[]; open(id?: string): void }) {
  function before(step: Step): Step[] {
    const ends = (round: number) => {
      const all = steps.filter((s) => s.round === round);
      return all.filter((s) => !all.some((next) => next.after?.includes(s.id ?? "")) && (s.duty !== "planning" || all.length === 1));
    };
    if (step.duty === "planning") return ends(step.round - 1);
    const named = steps.filter(({ id = "" }) => step.after?.includes(id));
    return named.some((s) => s.round === step.round) ? named : [...named, ...steps.filter((s) => s.round === step.round && s.duty === "planning")];
  }
  const depths = new Map<Step, number>();
  const depth = (step: Step): number => {
    if (!depths.has(step)) depths.set(step, Math.max(-1, ...before(step).map(depth)) + 1);
    return depths.get(step) ?? 0;
  };
  const columns: Step[][] = [];
  for (const step of steps) columns[depth(step)] = [...(columns[depth(step)] ?? []), step];
  const rows = Math.max(...columns.map((column) => column.length));
  const at = (step: Step) => {
    const column = columns[depth(step)] ?? [];
    return { left: 16 + depth(step) * across, top: 16 + (column.indexOf(step) + (rows - column.length) / 2) * down };
  };
  return (
    <section className="world fitted" aria-label={t("Steps")}>
      <div style={{ width: columns.length * across - 18, height: rows * down + 16 }}>
        <svg className="wires" aria-hidden>
          {steps.flatMap((step) =>
            before(step).map((other) => {
              const [x1, y1, x2, y2] = [at(other).left + wide, at(other).top + high / 2, at(step).left, at(step).top + high / 2];
              return <path key={`${other.id} ${step.id}`} d={`M${x1} ${y1}C${x1 + 30} ${y1} ${x2 - 30} ${y2} ${x2} ${y2}`} />;
            }),
          )}
        </svg>
        {steps.map((step) => (
          <button
            key={step.id}
            type="button"
            className="card plan-step"
            style={{ ...at(step), width: wide, height: high }}
            onClick={() => open(step.id)}
          >
            <b className="clip">{step.id}</b>
            <Status state={step.state} asking={step.asking} />
            <small>{taskOf(step)}</small>
            {!!step.after?.length && <span className="unseen">{t("After {steps}", { steps: step.after.join(", ") })}</span>}
          </button>
        ))}
      </div>
    </section>
  );
}

function Work({ step }: { step: Step }) {
  const kind = ["coder", "searcher", "general", "planner", "evaluator"].includes(step.agent ?? "") ? t(step.agent as Phrase) : step.agent;
  return (
    <>
      <div className="row">
        <Status state={step.state} asking={step.asking} />
        <small>
          {kind} · {t("{n} tokens", { n: count(step.usage.input + step.usage.output) })}
        </small>
      </div>
      <p className="pre">{taskOf(step)}</p>
      {step.criteria && (
        <small>
          {t("Criteria")}: {step.criteria}
        </small>
      )}
      {step.problems?.map((problem, i) => (
        // biome-ignore lint/suspicious/noArrayIndexKey: they are only added to
        <div key={i} className="setback">
          {step.attempt > 1 && <b>{t("Attempt {n}", { n: i + 1 })}</b>}
          <Markdown text={problem} />
        </div>
      ))}
      {step.result && <Markdown text={step.result} />}
      {step.diff && <Code text={step.diff} language="diff" />}
      <div className="row">
        {step.conversation && <Link href={`/chat/${step.conversation}`}>{t("Open its conversation")}</Link>}
        {step.checker && <Link href={`/chat/${step.checker}`}>{t("Open the evaluator's")}</Link>}
      </div>
    </>
  );
}
