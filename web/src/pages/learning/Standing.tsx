import { Gauge } from "lucide-react";
import { api, type Schemas } from "../../api";
import { Fold } from "../../ui/Fold";
import { Empty, Loaded, Section } from "../../ui/kit";
import { count } from "../../words";
import { Rows, useHolder, Whose } from "../memory/shared";
import { named, percent, t } from "./words";

type Tally = Schemas["AgentStanding"];
type Calls = Schemas["ToolCount"];

const share = (calls?: Calls) => (calls ? calls.worked / (calls.worked + calls.failed) : 0);
const tally = (calls?: Calls) =>
  calls ? t("{worked} of {all} worked", { worked: count(calls.worked), all: count(calls.worked + calls.failed) }) : t("not used yet");

export function useStanding() {
  return api.useQuery("get", "/api/learning/standing", { params: { query: useHolder() } });
}

export function Standing() {
  return (
    <>
      <div className="row whose">
        <Whose agent />
      </div>
      <Loaded query={useStanding()}>
        {(s) =>
          s.turns === 0 ? (
            <Empty icon={Gauge} title={t("No turn has been scored yet")}>
              {t("Talk to the agent, and its record will appear here.")}
            </Empty>
          ) : (
            <>
              <dl className="figures">
                {[
                  [t("Score"), s.score, t("of 100")],
                  [t("Streak"), s.streak, t("at best {n}", { n: s.best_streak })],
                  [t("Level"), s.level, t("{n} of {next} experience", { n: count(s.experience), next: count(s.next_level) })],
                  [t("Karma"), s.karma, t("against the contract: {n}", { n: s.breaches })],
                ].map(([name, value, note]) => (
                  <div key={name} className="card">
                    <dt>{name}</dt>
                    <dd>
                      <strong>{value}</strong> <small>{note}</small>
                    </dd>
                  </div>
                ))}
              </dl>
              <div className="halves">
                <Section title={t("Capabilities")}>
                  <Radar sets={s.toolsets} />
                </Section>
                <Section title={t("Skill tree")}>
                  <Tree used={s.skills} />
                </Section>
              </div>
              <Tools tools={s.tools} />
              <Types types={s.types} />
            </>
          )
        }
      </Loaded>
    </>
  );
}

const axes = ["reading", "files", "commands", "web", "remembering", "planning", "skills", "services"];

function Radar({ sets }: { sets: Tally["toolsets"] }) {
  const at = (i: number, reach: number) => {
    const angle = (2 * Math.PI * i) / axes.length;
    return { x: 100 * reach * Math.sin(angle), y: -100 * reach * Math.cos(angle) };
  };
  const shape = (reach: (axis: string) => number) => axes.map((axis, i) => Object.values(at(i, reach(axis))).join()).join(" ");
  return (
    <figure className="card radar">
      <svg viewBox="-190 -135 380 270" role="img" aria-label={axes.map((axis) => `${named(axis)}: ${tally(sets[axis])}`).join("; ")}>
        {[0.5, 1].map((ring) => (
          <polygon key={ring} points={shape(() => ring)} className="ring" />
        ))}
        {axes.map((axis, i) => (
          <g key={axis}>
            <line x2={at(i, 1).x} y2={at(i, 1).y} className="ring" />
            <text {...at(i, 1.14)} textAnchor={i % 4 === 0 ? "middle" : i < 4 ? "start" : "end"} className={sets[axis] ? "" : "unused"}>
              {named(axis)}
            </text>
          </g>
        ))}
        <polygon points={shape((axis) => Math.max(share(sets[axis]), 0.06))} className="reach" />
      </svg>
      <figcaption>
        <small>{t("The share of calls that worked, by kind of tool.")}</small>
      </figcaption>
    </figure>
  );
}

function Tree({ used }: { used: Tally["skills"] }) {
  const skills = api.useQuery("get", "/api/skills", { params: { query: useHolder() } });
  return (
    <Loaded query={skills}>
      {(all) => (
        <ul className="card tree">
          {["agent", "project", "home", "bundled"].map((scope) => {
            const here = (all ?? []).filter((skill) => skill.scope === scope).map(({ name }) => ({ name, record: used[name.toLowerCase()] }));
            const unused = here.filter(({ record }) => !record);
            return (
              here.length > 0 && (
                <li key={scope}>
                  <strong>{named(scope)}</strong>
                  <ul>
                    {here.map(
                      ({ name, record }) =>
                        record && (
                          <li key={name}>
                            {name} <small>{`${t("Turns: {n}", { n: record.turns })} · ${t("Outcome {n}", { n: percent(record.mean) })}`}</small>
                          </li>
                        ),
                    )}
                    {unused.length > 0 && (
                      <li>
                        <Fold summary={t("Not used yet: {n}", { n: unused.length })}>
                          {() => <small>{unused.map(({ name }) => name).join(", ")}</small>}
                        </Fold>
                      </li>
                    )}
                  </ul>
                </li>
              )
            );
          })}
        </ul>
      )}
    </Loaded>
  );
}

function Tools({ tools }: { tools: Tally["tools"] }) {
  const rows = Object.entries(tools).sort(([, a], [, b]) => b.worked + b.failed - a.worked - a.failed);
  return (
    rows.length > 0 && (
      <Section title={t("Results by tool")}>
        <Rows of={rows} step={10}>
          {([name, calls]) => (
            <li key={name} className="row between">
              <code>{name}</code> <small>{tally(calls)}</small>
            </li>
          )}
        </Rows>
      </Section>
    )
  );
}

function Types({ types }: { types: Tally["types"] }) {
  return (
    Object.keys(types).length > 0 && (
      <Section title={t("Sub-agents")}>
        <Rows of={Object.entries(types)}>
          {([name, { turns, speed, accuracy, creativity, persistence }]) => (
            <li key={name} className="row between">
              <strong>{name}</strong>
              <small>
                {t("Turns: {n}", { n: turns })} · {t("Speed")} {percent(speed)} · {t("Accuracy")} {percent(accuracy)} · {t("Creativity")}{" "}
                {percent(creativity)} · {t("Persistence")} {percent(persistence)}
              </small>
            </li>
          )}
        </Rows>
      </Section>
    )
  );
}
