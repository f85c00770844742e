import { keepPreviousData } from "@tanstack/react-query";
import { type ComponentProps, useState } from "react";
import { api, http, type Schemas } from "../../api";
import { Field, reason, useAction, useSettled } from "../../ui/kit";
import { moment } from "../../words";
import { Check, Form, Options, useForm, useHolders, yearUnlessThis } from "../memory/shared";
import { choices, events, kinds, t } from "./words";

type Job = Schemas["Job"];

const fields = [
  "name",
  "when",
  "zone",
  "on",
  "match",
  "watch",
  "command",
  "calendar",
  "lead",
  "say",
  "nag",
  "ask",
  "skill",
  "agent",
  "model",
  "budget",
  "cooldown",
] as const;
type Name = (typeof fields)[number];

export const deviceZone = Intl.DateTimeFormat().resolvedOptions().timeZone;

export const kindOf = (job: Job) => (["watch", "command", "calendar", "say"] as const).find((key) => job[key]) ?? "ask";

/** A time as the clocks of a zone show it. One that the browser does not know, such as UTC+8, gives way to this device's. */
export function clock(at: string, timeZone?: string) {
  const options = { weekday: "short", year: yearUnlessThis(at), month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" } as const;
  try {
    return moment(at, { ...options, timeZone });
  } catch {
    return moment(at, { ...options, timeZoneName: "short" });
  }
}

export function JobForm({ job, rule, onDone }: { job?: Job; rule: boolean; onDone(): void }) {
  const { agents } = useHolders();
  const [was] = useState<Partial<Job>>(job ? { ...job, zone: job.zone ?? job.schedule?.zone } : {});
  const [form, bind] = useForm({
    ...(Object.fromEntries(fields.map((key) => [key, was[key] ?? ""])) as Record<Name, string>),
    ...(job ? {} : { zone: deviceZone, on: "task.created", agent: "main" }),
    kind: job ? kindOf(job) : "say",
    does: job?.say ? "say" : job?.ask || job?.skill ? "ask" : "",
  });
  const [urgent, setUrgent] = useState(!!job?.urgent);
  const { kind } = form;
  const looks = kind !== "say" && kind !== "ask";
  const chooses = rule || looks || !!job?.trigger;
  const does = chooses ? form.does : kind;
  const idle = rule && form.on === "idle";
  const used: Partial<Record<Name, boolean>> = {
    when: !rule || idle,
    zone: !rule,
    on: rule,
    match: rule ? !idle : kind === "watch" || kind === "command",
    watch: kind === "watch",
    command: kind === "command",
    calendar: kind === "calendar",
    lead: kind === "calendar",
    say: does === "say",
    nag: !chooses && does === "say",
    ask: does === "ask",
    skill: does === "ask",
    model: does === "ask",
    budget: does === "ask",
  };
  async function write() {
    // Only what was changed is sent: "in 20 minutes", sent again, would count from now.
    const body: Schemas["Spec"] = urgent === !!was.urgent ? {} : { urgent };
    for (const key of fields) {
      const value = used[key] === false ? "" : form[key].trim();
      if (value !== (was[key] ?? "") && !(key === "zone" && rule)) body[key] = value || "none";
    }
    await (job ? http.PATCH("/api/jobs/{id}", { params: { path: { id: job.id } }, body }) : http.POST("/api/jobs", { body }));
  }
  const input = (name: Name, label: Parameters<typeof t>[0], { hint, ...rest }: ComponentProps<"input"> & { hint?: string } = {}) =>
    used[name] !== false && (
      <Field label={t(label)} hint={hint}>
        <input {...bind(name)} {...rest} />
      </Field>
    );
  const mustAct = ["brief", "heartbeat", "checkin"].includes(job?.trigger ?? "");
  const usual = looks ? (kind === "calendar" ? "every 15 minutes" : "every 30 minutes") : undefined;
  const settled = job && form.when === was.when && form.zone === was.zone && !job.schedule?.cron;
  return (
    <Form action={useAction(write, { done: onDone, inline: true })} onCancel={onDone}>
      {rule ? (
        <Field label={t("When")} hint={form.on === "webhook" && t("It needs a secret under schedule.webhooks in the settings.")}>
          <select {...bind("on")}>
            <Options of={choices(events)} />
          </select>
        </Field>
      ) : (
        !job?.trigger && (
          <Field label={t("Kind")}>
            <select {...bind("kind")}>
              <Options of={choices(kinds)} />
            </select>
          </Field>
        )
      )}
      {input("watch", "Web address or path", { required: true, placeholder: "https://" })}
      {input("command", "Command", { required: true, className: "mono" })}
      {input("calendar", "Calendar address or .ics file", { required: true, autoComplete: "off" })}
      {input("lead", "How long before an event", { placeholder: "15 minutes" })}
      {input("match", "Only if it matches", { hint: t("A word, or a regular expression.") })}
      {rule ? (
        input("when", "For how long", { required: true, placeholder: "3 days" })
      ) : (
        <>
          <div className="timing">
            {input("when", looks ? "How often to look" : "When", { required: !looks, placeholder: usual })}
            {input("zone", "Time zone", { list: "zones" })}
          </div>
          <datalist id="zones">
            <Options of={Intl.supportedValuesOf("timeZone").map((zone) => [zone, ""])} />
          </datalist>
          <div aria-live="polite">
            {settled ? (
              <small>{job.next ? `${t("Next")}: ${clock(job.next, job.schedule?.zone)}` : t("Finished")}</small>
            ) : (
              <Preview when={form.when.trim()} zone={form.zone} />
            )}
          </div>
        </>
      )}
      {chooses && (
        <Field label={t("Then")}>
          <select {...bind("does")}>
            <Options of={choices({ "": "Tell me what happened", say: "Send me a text", ask: "Ask the agent" }).slice(mustAct ? 1 : 0)} />
          </select>
        </Field>
      )}
      {does === "say" && (
        <Field label={t("What to say")}>
          <textarea required rows={2} {...bind("say")} />
        </Field>
      )}
      {input("nag", "Repeat until done, every", { placeholder: "10 minutes" })}
      {does === "ask" && (
        <Field label={t("What to ask")}>
          <textarea required={!form.skill} rows={3} {...bind("ask")} />
        </Field>
      )}
      <details>
        <summary>{t("More options")}</summary>
        <div className="fields">
          {input("name", "Name")}
          {agents.length > 1 && (
            <Field label={t("Agent")}>
              <select {...bind("agent")}>
                <Options of={agents.map((name) => [name, name])} />
              </select>
            </Field>
          )}
          {input("skill", "Skill")}
          {input("model", "Model")}
          {input("budget", "Budget for a run", { placeholder: "$0.50" })}
          {input("cooldown", "Least time between runs", { placeholder: "1 hour" })}
        </div>
        {chooses && <Check label={t("Send it in quiet hours too")} value={urgent} onChange={setUrgent} />}
      </details>
    </Form>
  );
}

function Preview(typed: { when: string; zone: string }) {
  const query = { when: useSettled(typed.when), zone: useSettled(typed.zone) };
  const { data, error } = api.useQuery(
    "get",
    "/api/times",
    { params: { query } },
    { enabled: !!query.when, gcTime: 0, placeholderData: keepPreviousData },
  );
  if (error) return <small className="warn">{reason(error)}</small>;
  if (!data || !query.when) return <small>{t("Such as “in 20 minutes”, “weekdays at 7:30” or cron.")}</small>;
  return (
    <div className="preview">
      <small>{t("Next runs, in {zone}", { zone: data.zone })}</small>
      <ul>
        {/* Each time comes as the zone's clocks show it, and is written so. */}
        {data.runs?.map((at) => (
          <li key={at}>{clock(`${at.slice(0, 19)}Z`, "UTC")}</li>
        ))}
      </ul>
    </div>
  );
}
