import { History } from "lucide-react";
import { useState } from "react";
import { api } from "../../api";
import { Button, Empty, Loaded, Section, Time } from "../../ui/kit";
import { Rows, useHolder, Whose } from "../memory/shared";
import { Review, State } from "./Review";
import { useStanding } from "./Standing";
import { named, t } from "./words";

const axes = [
  ["warmth", "Reserved", "Warm"],
  ["brevity", "Thorough", "Brief"],
  ["boldness", "Cautious", "Bold"],
  ["playfulness", "Serious", "Playful"],
] as const;

export function Persona() {
  const history = api.useQuery("get", "/api/learning/persona", { params: { query: useHolder() } });
  const [open, setOpen] = useState("");
  return (
    <>
      <div className="row whose">
        <Whose agent />
      </div>
      <Section title={t("Personality")}>
        <Loaded query={useStanding()}>
          {({ personality }) => (
            <div className="card stack">
              {axes.map(([axis, low, high]) => (
                <div key={axis} className="axis" role="img" aria-label={`${t(low)} 0, ${t(high)} 100: ${personality[axis]}`}>
                  <span>{t(low)}</span>
                  <div>
                    <i style={{ left: `${personality[axis]}%` }} />
                  </div>
                  <span>{t(high)}</span>
                </div>
              ))}
              <small>{t("Read from the words of the persona and its amendments.")}</small>
            </div>
          )}
        </Loaded>
      </Section>
      <Section title={t("History")}>
        <Loaded query={history}>
          {(changes) =>
            changes?.length ? (
              <Rows of={changes} step={10}>
                {({ at, before, after, proposal, state }) => (
                  <li key={at} className="stack">
                    <div className="row">
                      <strong>{proposal ? named("amendment") : t(before ? "Edit of SOUL.md" : "First version")}</strong>
                      {state && <State of={state} />}
                      <small className="grow">
                        <Time at={at} />
                      </small>
                      {proposal && (
                        <Button look="quiet" onClick={() => setOpen(proposal)}>
                          {t("Details")}
                        </Button>
                      )}
                    </div>
                    <div className="halves">
                      <Side name={t("Before")} text={before} other={after} as="del" />
                      <Side name={t("After")} text={after} other={before} as="ins" />
                    </div>
                  </li>
                )}
              </Rows>
            ) : (
              <Empty icon={History} title={t("No history yet")}>
                {t("The persona is recorded at the first message, and again whenever it changes.")}
              </Empty>
            )
          }
        </Loaded>
      </Section>
      {open && <Review id={open} onClose={() => setOpen("")} />}
    </>
  );
}

/** A version, with the lines that the other lacks marked. */
function Side({ name, text, other, as: Mark }: { name: string; text: string; other: string; as: "del" | "ins" }) {
  const common = new Set(other.split("\n"));
  const lines = text.trim().split("\n");
  return (
    <div className="side">
      <small>{name}</small>
      {text.trim() ? (
        <p className="pre">{lines.map((line, i) => (common.has(line) ? `${line}\n` : <Mark key={String(i)}>{`${line}\n`}</Mark>))}</p>
      ) : (
        <p className="soft">{t("Nothing")}</p>
      )}
    </div>
  );
}
