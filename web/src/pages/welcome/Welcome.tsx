import { useEffect, useState } from "react";
import { useLocation } from "wouter";
import { api, body, http } from "../../api";
import { send } from "../../chat/outbox";
import { prefer, preferences } from "../../preferences";
import { Button, Field, Loaded, Problem, useAction, useTitle } from "../../ui/kit";
import { AddBot } from "../settings/AddBot";
import { Model } from "./Model";
import { t } from "./words";
import "./welcome.css";

export default function Welcome() {
  const [location, navigate] = useLocation();
  const step = ["/welcome/persona", "/welcome/chat-app"].indexOf(location) + 1;
  const setup = api.useQuery("get", "/api/setup", {}, { refetchOnWindowFocus: false });
  useTitle(t("Welcome to Chela"));
  useEffect(() => {
    prefer({ welcomed: "yes" }).catch(() => {}); // then it is offered once more
  }, []);
  const finish = useAction(async () => {
    const known = preferences.get().conversation;
    const id = known ?? (await body(http.POST("/api/conversations", { body: {} }))).id;
    if (!known) send(id, { text: t("Hello! Who are you, and what can you do for me?") });
    navigate(`/chat/${id}`);
  });
  return (
    <main className="alone">
      <div className="stack welcome">
        <img src="/app/icon.svg" alt="" width={56} height={56} />
        <h1>{t("Welcome to Chela")}</h1>
        <ol>
          {[t("Model"), t("Persona"), t("Chat app")].map((name, i) => (
            <li key={name} aria-current={i === step ? "step" : undefined}>
              {name}
            </li>
          ))}
        </ol>
        {step === 0 && <Loaded query={setup}>{(setup) => <Model setup={setup} next={() => navigate("/welcome/persona")} />}</Loaded>}
        {step === 1 && <Persona next={() => navigate("/welcome/chat-app")} />}
        {step === 2 && (
          <div className="card stack">
            <p>{t("If you like, talk to Chela from a chat app too.")}</p>
            <AddBot leave={t("Skip")} done={() => finish.isPending || finish.mutate()} />
          </div>
        )}
      </div>
    </main>
  );
}

const manners = {
  Brief: "You are Chela, a capable personal assistant. You are direct and brief.",
  Friendly: "You are Chela, a warm companion with a light sense of humour. You take an interest in the user's day.",
  Thorough: "You are Chela, a careful researcher. You check your facts, name your sources and say when you are unsure.",
} as const;

function Persona({ next }: { next(): void }) {
  const [draft, setDraft] = useState<string>();
  const save = useAction(
    async () => draft !== undefined && http.PUT("/api/personas/{agent}", { params: { path: { agent: "main" } }, body: { text: draft } }),
    { done: next, inline: true },
  );
  return (
    <Loaded query={api.useQuery("get", "/api/personas")}>
      {(all) => (
        <div className="card stack">
          <p>{t("Say who your assistant is. You can change this later under Settings.")}</p>
          <div className="row">
            {(["Brief", "Friendly", "Thorough"] as const).map((name) => (
              <Button key={name} aria-pressed={draft === t(manners[name])} onClick={() => setDraft(t(manners[name]))}>
                {t(name)}
              </Button>
            ))}
          </div>
          <Field label={t("Persona")}>
            <textarea rows={6} value={draft ?? all?.find(({ agent }) => agent === "main")?.text} onChange={(event) => setDraft(event.target.value)} />
          </Field>
          <Problem error={save.error} />
          <div className="row end">
            <Button look="primary" disabled={save.isPending} onClick={() => save.mutate()}>
              {t("Continue")}
            </Button>
          </div>
        </div>
      )}
    </Loaded>
  );
}
