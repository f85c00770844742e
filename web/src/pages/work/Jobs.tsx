import { keepPreviousData } from "@tanstack/react-query";
import { AlarmClock, Pause, Pencil, Play, Plus, Zap } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { api, http, isMe, live, type Schemas } from "../../api";
import { Badge, Button, confirm, Dialog, Empty, Field, IconButton, Loaded, Problem, Section, Time, useAction } from "../../ui/kit";
import { Markdown } from "../../ui/Markdown";
import { Form, Rows, useHolders } from "../memory/shared";
import { clock, deviceZone, JobForm, kindOf } from "./JobForm";
import { delivery, events, kinds, nameOf, t, triggers } from "./words";

type Job = Schemas["Job"];
type Verb = "pause" | "resume" | "run" | "snooze" | "done";

const preset = (job: Job) => triggers[job.trigger as keyof typeof triggers] as (typeof triggers)[keyof typeof triggers] | undefined;
const act = (id: string, verb: Verb, until?: string) => http.POST("/api/jobs/{id}/{verb}", { params: { path: { id, verb }, query: { until } } });
const finished = (job: Job) => !job.next && !job.on && !job.paused;

function title(job: Job) {
  const [name] = preset(job) ?? [];
  return name && name.toLowerCase() === job.name ? t(name) : (job.name ?? "");
}

/** What sets a job off. */
function cause({ on, when, match, schedule }: Job) {
  const timing = on
    ? [nameOf(events, on), when]
    : [schedule?.every || schedule?.cron ? when : t("Once"), schedule?.zone !== deviceZone && schedule?.zone];
  return [...timing, match && t("matching “{match}”", { match })].filter(Boolean).join(" · ");
}

/** What it then does. */
function effect({ say, ask, skill }: Job) {
  return say ? `${t("Send me a text")}: ${say}` : ask || skill ? `${t("Ask the agent")}: ${ask || skill}` : t("Tell me what happened");
}

/** The jobs that a time sets off or, with `rules`, those that an event does. */
export function Jobs({ rules = false }: { rules?: boolean }) {
  const jobs = api.useQuery("get", "/api/jobs", {}, live);
  const { owners } = useHolders();
  const [adding, setAdding] = useState(false);
  const [opened, open] = useState("");
  const toggle = useAction((job: Job) => act(job.id, job.paused ? "resume" : "pause"));
  const turnOn = useAction((trigger: string) => http.POST("/api/jobs", { body: { trigger, zone: deviceZone } }));
  const shown = jobs.data?.find(({ id }) => id === opened);
  const adds = t(rules ? "New rule" : "New job");
  const row = (job: Job) => (
    <li key={job.id} className="row opens">
      <button type="button" className="opener" onClick={() => open(job.id)}>
        {rules ? (
          <Rule job={job} />
        ) : (
          <>
            <strong>{title(job)}</strong>
            <small className="brief">
              {job.trigger ? t("Ready-made") : t(kinds[kindOf(job)])} · {cause(job)}
            </small>
          </>
        )}
        {job.problem && <small className="brief bad">{job.problem}</small>}
      </button>
      <small className="row">
        {!isMe(job.owner) && <Badge>{owners.get(job.owner)}</Badge>}
        <State job={job} />
        {!finished(job) && (
          <IconButton icon={job.paused ? Play : Pause} label={t(job.paused ? "Resume" : "Pause")} onClick={() => toggle.mutate(job)} />
        )}
      </small>
    </li>
  );
  return (
    <>
      <div className="row end">
        <Button look="primary" icon={Plus} onClick={() => setAdding(true)}>
          {adds}
        </Button>
      </div>
      <Loaded query={jobs}>
        {(all) => {
          const mine = (all ?? []).filter((job) => (!!job.on && !job.trigger) === rules);
          const off = Object.entries(triggers).filter(([name]) => !rules && !mine.some(({ id }) => id === name));
          return (
            <>
              {mine.length ? (
                <div className="stack">
                  <Rows of={mine}>{row}</Rows>
                </div>
              ) : rules ? (
                <Empty icon={Zap} title={t("No rules yet")}>
                  {t("A rule acts when something happens: when an urgent task is added, have the agent start on it.")}
                </Empty>
              ) : (
                <Empty icon={AlarmClock} title={t("Nothing is scheduled")}>
                  {t("Add a reminder, a job or a watch here, or say “remind me in 20 minutes” in a chat.")}
                </Empty>
              )}
              {off.length > 0 && (
                <Section title={t("Ready-made")}>
                  <div className="grid">
                    {off.map(([key, [name, about]]) => (
                      <div key={key} className="card ready">
                        <div className="row between nowrap">
                          <strong>{t(name)}</strong>
                          <Button aria-label={`${t("Turn on")}: ${t(name)}`} disabled={turnOn.isPending} onClick={() => turnOn.mutate(key)}>
                            {t("Turn on")}
                          </Button>
                        </div>
                        <small>{t(about)}</small>
                      </div>
                    ))}
                  </div>
                </Section>
              )}
            </>
          );
        }}
      </Loaded>
      {adding && (
        <Dialog title={adds} onClose={() => setAdding(false)}>
          <JobForm rule={rules} onDone={() => setAdding(false)} />
        </Dialog>
      )}
      {shown && <Opened job={shown} onClose={() => open("")} />}
    </>
  );
}

const Rule = ({ job }: { job: Job }) => (
  <span className="rule">
    <small>{t("When")}</small>
    <strong>{cause(job)}</strong>
    <small>{t("Then")}</small>
    <span className="brief">{effect(job)}</span>
  </span>
);

const State = ({ job }: { job: Job }) => (
  <>
    {job.problem && <Badge tone="bad">{t("Failing")}</Badge>}
    {job.paused ? <Badge tone="warn">{t("Paused")}</Badge> : job.snoozed && job.next && <Badge>{t("Snoozed")}</Badge>}
    {job.nagging && <Badge tone="warn">{t("Not done yet")}</Badge>}
    {finished(job) && <Badge>{t("Finished")}</Badge>}
    {job.next && !job.paused && (
      <span>
        {t("Next")}: {clock(job.next, job.schedule?.zone)}
      </span>
    )}
  </>
);

function Opened({ job, onClose }: { job: Job; onClose(): void }) {
  const path = { id: job.id };
  const [mode, setMode] = useState<"edit" | "snooze">();
  const [until, setUntil] = useState("1 hour");
  const [limit, setLimit] = useState(10);
  const back = () => setMode(undefined);
  const runs = api.useQuery(
    "get",
    "/api/jobs/{id}/runs",
    { params: { path, query: { limit } } },
    { refetchInterval: 2000, placeholderData: keepPreviousData },
  );
  const run = useAction((verb: Verb) => act(job.id, verb), { inline: true });
  const snooze = useAction(() => act(job.id, "snooze", until), { done: back, inline: true });
  const remove = useAction(() => http.DELETE("/api/jobs/{id}", { params: { path } }), { done: onClose, inline: true });
  const about = preset(job)?.[1];
  const source = job.watch ?? job.command ?? job.calendar?.replace(/^(\w+:\/\/)(?:[^/]*@)?([^/?]*).*/, "$1$2/…"); // the rest is a calendar's password
  return (
    <Dialog title={title(job)} onClose={onClose}>
      {mode === "edit" ? (
        <JobForm job={job} rule={!!job.on} onDone={back} />
      ) : mode === "snooze" ? (
        <Form action={snooze} onCancel={back}>
          <Field label={t("For how long, or until when")}>
            <input required value={until} onChange={(e) => setUntil(e.target.value)} />
          </Field>
        </Form>
      ) : (
        <>
          {about && <p>{t(about)}</p>}
          {source && <code className="pre">{source}</code>}
          <Rule job={job} />
          <small className="row">
            <State job={job} />
          </small>
          {job.notes && (
            <small className="pre">
              {t("Notes")}: {job.notes}
            </small>
          )}
          <Problem error={run.error ?? remove.error ?? job.problem} />
          <div className="row">
            {job.nagging && (
              <Button look="primary" onClick={() => run.mutate("done")}>
                {t("Done")}
              </Button>
            )}
            <Button icon={Pencil} onClick={() => setMode("edit")}>
              {t("Edit")}
            </Button>
            <Button disabled={run.isPending} onClick={() => run.mutate("run")}>
              {t("Run now")}
            </Button>
            {!finished(job) && <Button onClick={() => run.mutate(job.paused ? "resume" : "pause")}>{t(job.paused ? "Resume" : "Pause")}</Button>}
            {job.schedule && <Button onClick={() => setMode("snooze")}>{t("Snooze")}</Button>}
            <Button
              look="danger"
              onClick={async () => (await confirm(t("Delete “{name}” and its history?", { name: title(job) }), t("Delete"))) && remove.mutate()}
            >
              {t("Delete")}
            </Button>
          </div>
          <h3>{t("History")}</h3>
          <Loaded query={runs}>
            {(all) =>
              all?.length ? (
                <ul className="list">
                  {all.map((one) => (
                    <Run key={one.id} run={one} />
                  ))}
                </ul>
              ) : (
                <small>{t("It has not run yet.")}</small>
              )
            }
          </Loaded>
          {runs.data?.length === limit && limit < 1000 && <Button onClick={() => setLimit(limit * 10)}>{t("Show more")}</Button>}
        </>
      )}
    </Dialog>
  );
}

/** Whether it ran, and beside that whether its words arrived. */
function Run({ run: { at, status, problem, text, turn, posted, delivery: fate = "" } }: { run: Schemas["Run"] }) {
  const outcome =
    status === "due"
      ? "Waiting"
      : status === "running" || status === "ended"
        ? "Running"
        : status === "skipped"
          ? "Skipped"
          : problem
            ? "Failed"
            : "Ran";
  return (
    <li className="run">
      <small className="row">
        <Time at={at} />
        <Badge tone={outcome === "Ran" ? "good" : outcome === "Failed" ? "bad" : ""}>{t(outcome)}</Badge>
        <span className={fate === "delivered" ? "good" : fate.startsWith("dead") ? "bad" : ""}>
          {status === "silent"
            ? t("Nothing to say")
            : delivery(
                fate
                  .replace(/^dead letter \S+/, "not delivered:")
                  .replace(/^in a conversation.*/, "posted in a conversation, but sent to no chat app"),
              )}
        </span>
      </small>
      {problem && <p className="pre bad">{problem}</p>}
      {!problem && text && (
        <div className="brief">
          <Markdown text={text} />
        </div>
      )}
      <small className="row spaced">
        {posted && <Link href={`/chat/${posted}`}>{t("Open the conversation")}</Link>}
        {turn && <Link href={`/chat/${turn}`}>{t("See what the agent did")}</Link>}
      </small>
    </li>
  );
}
