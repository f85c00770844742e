import { Globe, PanelLeft } from "lucide-react";
import { useEffect, useMemo, useState } from "react";
import { Link, useLocation, useRoute } from "wouter";
import { api, atLeast, body, http, isMe, live, me, type Schemas } from "../api";
import { prefer } from "../preferences";
import { useStore } from "../store";
import { Button, IconButton, useAction, useTitle } from "../ui/kit";
import { Composer } from "./Composer";
import { Conversations } from "./Conversations";
import { handsFree, moveDraft, setDraft } from "./drafts";
import { Canvas, Workspace } from "./files";
import { send } from "./outbox";
import { Thread } from "./Thread";
import { t } from "./words";

export default function Chat() {
  const id = useRoute("/chat/:id")[1]?.id ?? "";
  const [listing, setListing] = useState(false);
  const [opened, setOpened] = useState({ id, path: "" });
  const workspace = useMemo(() => ({ id, open: (path: string) => setOpened({ id, path }) }), [id]);
  const conversation = api.useQuery("get", "/api/conversations/{id}", { params: { path: { id } } }, { ...live, enabled: id !== "" }).data;
  const browsing = api.useQuery(
    "get",
    "/api/conversations/{id}/browser",
    { params: { path: { id } } },
    { ...live, enabled: id !== "" && atLeast("owner") },
  ).data?.open;
  const title = conversation?.title || t("New conversation");
  const own = isMe(conversation?.owner);
  const unread = api.useQuery("get", "/api/unread");
  const { mutate: read } = useAction((id: string) => http.DELETE("/api/unread/{id}", { params: { path: { id } } }));
  const readAt = unread.data?.includes(id) && unread.dataUpdatedAt;
  useTitle(title);
  useEffect(() => {
    if (readAt && !document.hidden) read(id);
  }, [id, readAt, read]);
  useEffect(() => {
    if (own) prefer({ conversation: id }).catch(() => {}); // this device still knows
  }, [id, own]);
  return (
    <Workspace value={workspace}>
      <div className={`chat ${listing ? "listing" : ""}`}>
        <Conversations current={id} onPick={() => setListing(false)} />
        <main>
          <header className="bar">
            <IconButton className="narrow" icon={PanelLeft} label={t("Conversations")} aria-expanded={listing} onClick={() => setListing(!listing)} />
            <h1 className="grow clip">{title}</h1>
            {browsing && (
              <Link className="button" href={`/browser/${id}`}>
                <Globe aria-hidden />
                {t("Browser")}
              </Link>
            )}
          </header>
          {id ? <Thread key={id} id={id} /> : <Blank />}
        </main>
        {opened.id === id && opened.path && <Canvas path={opened.path} onClose={() => workspace.open("")} />}
      </div>
    </Workspace>
  );
}

const ideas = ["What can you do for me?", "Remind me to stretch in 20 minutes", "Make a page with a chart of the planets' sizes"] as const;

const opening = (agent?: string) => body(http.POST("/api/conversations", { body: { agent } }));

/** A conversation has no title, and so is in no list, until its first message. One is kept ready, so that its controls work before that. */
function Blank() {
  const [, navigate] = useLocation();
  const status = api.useQuery("get", "/api/status").data;
  const [ready, setReady] = useState("");
  const agents = useStore(me).agents ?? [];
  const [agent, choose] = useState(agents.includes("main") ? "main" : agents[0]);
  useEffect(() => {
    let wanted = true;
    setReady("");
    opening(agent).then(
      ({ id }) => wanted && setReady(id),
      () => {}, // sending tries again
    );
    return () => {
      wanted = false;
    };
  }, [agent]);
  const talking = useStore(handsFree) === ready && ready;
  useEffect(() => {
    if (!talking) return;
    moveDraft("", talking);
    navigate(`/chat/${talking}`, { replace: true });
  }, [talking, navigate]);
  async function submit(message: Schemas["SendRequest"]) {
    const id = ready || (await opening(agent)).id;
    send(id, message);
    moveDraft("", id);
    navigate(`/chat/${id}`, { replace: true });
  }
  return (
    <>
      <div className="thread blank">
        <img src="/app/icon.svg" alt="" width={56} height={56} />
        <h2>{t("What shall we do?")}</h2>
        {agents.length > 1 && (
          <select aria-label={t("Agent")} value={agent} onChange={(event) => choose(event.target.value)}>
            {agents.map((name) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        )}
        {status && !status.model && atLeast("owner") ? (
          <Link className="button primary" href="/welcome">
            {t("Set up a model")}
          </Link>
        ) : (
          ideas.map((idea) => (
            <Button key={idea} onClick={() => setDraft("", t(idea))}>
              {t(idea)}
            </Button>
          ))
        )}
      </div>
      <div className="dock">
        <Composer id={ready} draft="" busy={false} submit={submit} />
      </div>
    </>
  );
}
