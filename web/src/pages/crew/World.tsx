import { Bot, Building2, Orbit, Plus } from "lucide-react";
import { type KeyboardEvent, type PointerEvent, useEffect, useRef, useState } from "react";
import { Link } from "wouter";
import { api, body, http, type Schemas } from "../../api";
import { stored, useStore } from "../../store";
import { Button, confirm, Dialog, Field, Loaded, toast, useAction } from "../../ui/kit";
import { Form, Options, useForm } from "../memory/shared";
import { brisk, taskOf } from "./Plans";
import { type Phrase, t } from "./words";
import "./crew.css";

type Agent = Schemas["CrewAgent"];
type Point = [x: number, y: number];

const [width, across, down] = [170, 195, 170];
const scenes = { plain: Bot, cosmos: Orbit, city: Building2 };
const scene = stored<keyof typeof scenes>("crew.scene", "plain");
const placed = stored<Record<string, Point>>("crew.places", {});

/** Lays the team out as a tree, each agent above the middle of those who report to it. */
function arrange(agents: Agent[]) {
  const places = new Map<string, Point>();
  let column = 0;
  function place(name: string, depth: number) {
    const first = column;
    for (const agent of agents) if (agent.reports_to === name) place(agent.name, depth + 1);
    column = Math.max(column, first + 1);
    places.set(name, [24 + ((first + column - 1) / 2) * across, 24 + depth * down]);
  }
  for (const agent of agents) if (!agents.some(({ name }) => name === agent.reports_to)) place(agent.name, 0);
  return places;
}

export default function World() {
  const agents = api.useQuery("get", "/api/agents", {}, brisk);
  const [opened, open] = useState<string>();
  const look = useStore(scene);
  return (
    <>
      <div className="row between">
        <div className="row">
          <select aria-label={t("Scene")} value={look} onChange={(e) => scene.set(e.target.value as typeof look)}>
            <Options of={Object.keys(scenes).map((name) => [name, t(name as Phrase)])} />
          </select>
          <Button onClick={() => placed.set({})}>{t("Tidy up")}</Button>
        </div>
        <Button look="primary" icon={Plus} onClick={() => open("")}>
          {t("New agent")}
        </Button>
      </div>
      <Loaded query={agents}>
        {(all) => (
          <>
            <Scene agents={all ?? []} open={open} />
            {opened !== undefined && <AgentDialog agent={all?.find(({ name }) => name === opened)} team={all ?? []} close={() => open(undefined)} />}
          </>
        )}
      </Loaded>
      <small id="world-help">
        {t("Drag an agent, or move it with the arrow keys. Solid lines lead to whom it reports, and dashed ones show work being handed over.")}
      </small>
    </>
  );
}

function Scene({ agents, open }: { agents: Agent[]; open(name: string): void }) {
  const plans = api.useQuery("get", "/api/plans", { params: { query: { limit: 30 } } }, brisk).data ?? [];
  const [look, moved, tidy] = [useStore(scene), useStore(placed), arrange(agents)];
  const drag = useRef<{ from: Point; start: Point; far: boolean }>(undefined);
  const at = (name: string): Point => (Object.hasOwn(moved, name) ? moved[name] : tidy.get(name)) ?? [0, 0];
  const put = (name: string, x: number, y: number) => placed.set({ ...placed.get(), [name]: [Math.max(x, 0), Math.max(y, 0)] });
  const work = plans.flatMap((plan) =>
    (plan.steps ?? []).filter(({ state }) => ["working", "checking", "merging"].includes(state)).map((step) => ({ plan, step })),
  );
  const line = (from: string, to: string, handed: boolean) => {
    const [[x1, y1], [x2, y2]] = [at(from), at(to)];
    const [middle, bend] = [width / 2 + (handed ? 14 : 0), (y1 + y2) / 2 + 40];
    return (
      <path
        key={`${from} ${to} ${handed}`}
        className={handed ? "handed" : ""}
        d={`M${x1 + middle} ${y1 + 30}C${x1 + middle} ${bend} ${x2 + middle} ${bend} ${x2 + middle} ${y2 + 30}`}
      />
    );
  };
  const handle = (name: string) => ({
    onPointerDown(event: PointerEvent) {
      drag.current = { from: [event.clientX, event.clientY], start: at(name), far: false };
      event.currentTarget.setPointerCapture(event.pointerId);
    },
    onPointerMove(event: PointerEvent) {
      const now = drag.current;
      if (!now || !event.currentTarget.hasPointerCapture(event.pointerId)) return;
      const [x, y] = [event.clientX - now.from[0], event.clientY - now.from[1]];
      now.far ||= Math.hypot(x, y) > 5;
      if (now.far) put(name, now.start[0] + x, now.start[1] + y);
    },
    onKeyDown(event: KeyboardEvent) {
      drag.current = undefined;
      const [x, y] = { ArrowLeft: [-20, 0], ArrowRight: [20, 0], ArrowUp: [0, -20], ArrowDown: [0, 20] }[event.key] ?? [];
      if (x === undefined || y === undefined || event.altKey || event.metaKey) return;
      event.preventDefault();
      put(name, at(name)[0] + x, at(name)[1] + y);
    },
    onClick: () => drag.current?.far || open(name),
  });
  const far = (axis: 0 | 1) => Math.max(...agents.map(({ name }) => at(name)[axis]));
  const Icon = scenes[look];
  return (
    <div className={`world ${look}`}>
      <div style={{ width: far(0) + across, height: far(1) + down }}>
        <svg className="wires" aria-hidden>
          {agents.map(({ name, reports_to }) => reports_to && line(reports_to, name, false))}
          {[
            ...new Map(work.map(({ plan, step }) => [`${plan.parent.agent} ${step.worker}`, [plan.parent.agent, step.worker] as const])).values(),
          ].map(([from, to]) => from !== to && line(from, to, true))}
        </svg>
        {agents.map(({ name, about, paused, busy, reports_to }) => {
          const own = work.filter(({ step }) => step.worker === name);
          return (
            <div
              key={name}
              className={`card member ${busy ? "busy" : ""} ${paused ? "paused" : ""}`}
              style={{ left: at(name)[0], top: at(name)[1], width }}
            >
              <button type="button" title={about} aria-describedby="world-help" {...handle(name)}>
                <Icon aria-hidden />
                <b className="clip">{name}</b>
                <small>{t(paused ? "Paused" : busy ? "Working" : "Idle")}</small>
                {reports_to && <span className="unseen">{t("Reports to {name}", { name: reports_to })}</span>}
              </button>
              {own.slice(0, 2).map(({ plan, step }) => (
                <Link key={plan.id + step.id} className="clip" href={`/work/plans/${plan.id}`} title={taskOf(step)}>
                  {taskOf(step)}
                </Link>
              ))}
              {own.length > 2 && <small>{t("And {n} more", { n: own.length - 2 })}</small>}
            </div>
          );
        })}
      </div>
    </div>
  );
}

const texts = (a: Partial<Agent> | Schemas["CrewTemplate"]) => ({
  about: a.about ?? "",
  mode: a.mode ?? "workspace",
  tools: a.tools?.join(", ") ?? "",
  persona: a.persona ?? "",
  procedures: a.procedures ?? "",
});

function AgentDialog({ agent, team, close }: { agent?: Agent; team: Agent[]; close(): void }) {
  const templates = api.useQuery("get", "/api/agent-templates", {}, { enabled: !agent }).data;
  const [initial] = useState({
    ...texts(agent ?? {}),
    name: agent?.name ?? "",
    template: "assistant",
    reports_to: agent?.reports_to ?? "main",
    model: agent?.model ?? "",
    day_usd: String(agent?.day_usd || ""),
    month_usd: String(agent?.month_usd || ""),
  });
  const [values, bind] = useForm(initial);
  const chosen = templates?.find(({ name }) => name === values.template);
  // biome-ignore lint/correctness/useExhaustiveDependencies: only another template replaces what was typed
  useEffect(() => {
    if (chosen && !agent) for (const [key, value] of Object.entries(texts(chosen))) bind(key as keyof typeof values).onChange({ target: { value } });
  }, [chosen]);
  const params = { path: { name: initial.name } };
  const save = useAction(
    () => {
      const { name, template, ...rest } = values;
      const all = { ...rest, tools: rest.tools.split(/[\s,]+/).filter(Boolean), day_usd: Number(rest.day_usd), month_usd: Number(rest.month_usd) };
      if (!agent) return http.POST("/api/agents", { body: { ...all, name, template } });
      // Only what was changed is sent, so that another's change meanwhile stays.
      const changed = Object.entries(all).filter(([key]) => values[key as keyof typeof rest] !== initial[key as keyof typeof rest]);
      return http.PATCH("/api/agents/{name}", { params, body: Object.fromEntries(changed) });
    },
    { done: close, inline: true },
  );
  const pause = useAction(() => http.PATCH("/api/agents/{name}", { params, body: { paused: !agent?.paused } }));
  const remove = useAction(async () => {
    if (!(await confirm(t("Remove {name}? Its files and settings are put aside, and its grants are revoked.", params.path), t("Remove")))) return;
    toast(t("Its files are now in {folder}", await body(http.DELETE("/api/agents/{name}", { params }))));
    close();
  });
  return (
    <Dialog title={agent?.name ?? t("New agent")} wide onClose={close}>
      {agent && (
        <div className="row">
          <Button onClick={() => pause.mutate()}>{t(agent.paused ? "Resume" : "Pause")}</Button>
          {agent.name !== "main" && (
            <Button look="danger" onClick={() => remove.mutate()}>
              {t("Remove")}
            </Button>
          )}
        </div>
      )}
      <Form action={save} onCancel={close}>
        {!agent && (
          <div className="grid">
            <Field label={t("Name")} hint={t("Small letters, digits, - and _.")}>
              <input required pattern="[a-z0-9_\-]+" maxLength={60} {...bind("name")} />
            </Field>
            <Field label={t("Start from")}>
              <select {...bind("template")}>
                <Options of={(templates ?? []).map(({ name }) => [name, t(name as Phrase)])} />
              </select>
            </Field>
          </div>
        )}
        <Field label={t("Good at")} hint={t("Its team reads this to choose who gets which work.")}>
          <input {...bind("about")} />
        </Field>
        <div className="grid">
          <Field label={t("Reports to")}>
            <select {...bind("reports_to")}>
              <Options of={[["", t("No one")], ...team.filter((other) => other.name !== agent?.name).map(({ name }) => [name, name] as const)]} />
            </select>
          </Field>
          <Field label={t("Mode")}>
            <select {...bind("mode")}>
              <Options of={(["read-only", "ask", "workspace", "full"] as const).map((mode) => [mode, t(mode)])} />
            </select>
          </Field>
          <Field label={t("Model")}>
            <input placeholder="default" {...bind("model")} />
          </Field>
          <Field label={t("Tools")} hint={t("Tools and toolsets, with commas. Empty means all.")}>
            <input {...bind("tools")} />
          </Field>
          <Field label={t("Dollars a day")}>
            <input type="number" min="0" step="any" {...bind("day_usd")} />
          </Field>
          <Field label={t("Dollars a month")}>
            <input type="number" min="0" step="any" {...bind("month_usd")} />
          </Field>
        </div>
        <Field label={t("Persona")}>
          <textarea rows={3} {...bind("persona")} />
        </Field>
        <Field label={t("Standing procedures")}>
          <textarea rows={4} {...bind("procedures")} />
        </Field>
      </Form>
    </Dialog>
  );
}
