import { BookOpen, Copy, History, RotateCcw, Undo2, Wrench } from "lucide-react";
import { memo, use } from "react";
import { Link } from "wouter";
import type { Schemas } from "../api";
import { atLeast, isMe } from "../api";
import { Code } from "../ui/Code";
import { Fold, Thought } from "../ui/Fold";
import { Badge, copy, IconButton } from "../ui/kit";
import { Markdown } from "../ui/Markdown";
import { count, dollars, moment } from "../words";
import { FileLink, local, Workspace } from "./files";
import type { Item, Step } from "./items";
import { send } from "./outbox";
import { t } from "./words";

const Pictures = ({ pictures }: { pictures?: Schemas["LlmPicture"][] | null }) =>
  pictures?.map(({ type, data, width, height }, i) => (
    // biome-ignore lint/suspicious/noArrayIndexKey: an event never changes
    <img key={i} className="picture" src={`data:${type};base64,${data}`} width={width} height={height} alt={t("An image")} />
  ));

function pretty(args: string) {
  try {
    return JSON.stringify(JSON.parse(args), null, 2);
  } catch {
    return args; // as the model wrote them
  }
}

function ToolStep({ step: { name, args, call, result } }: { step: Step }) {
  const denied = call?.verdict === "deny";
  const written = call?.effect.kind === "write" && result && !result.failed ? (call.effect.paths ?? []) : [];
  const plan = result?.text?.match(/^The (?:delegation|workflow|fork|goal) (?:“.*?” \()?([0-9a-f]{10})\b/m)?.[1];
  const summary = (
    <>
      <Wrench aria-hidden />
      <b>{name}</b>
      <span className="clip mono">{call?.effect.summary}</span>
      {result?.failed ? <Badge tone="bad">{t(denied ? "denied" : "failed")}</Badge> : call && !result && <Badge>{t("running")}</Badge>}
    </>
  );
  return (
    <Fold key={String(result?.show)} summary={summary} start={result?.show}>
      {() => (
        <>
          {!result?.show && !result?.diff && <Code text={call?.effect.command ?? pretty(args)} language={call?.effect.command ? "bash" : "json"} />}
          {result?.text && <Code text={result.text} />}
          {result?.diff && <Code text={result.diff} language="diff" />}
          <Pictures pictures={result?.pictures} />
          {call?.effect.delegates && atLeast("owner") && (plan || !result) && (
            <Link href={plan ? `/work/plans/${plan}` : "/work/plans"}>{t("Open its plan")}</Link>
          )}
          {written.length > 0 && (
            <div className="row">
              {written.map((path) => (
                <FileLink key={path} path={path} />
              ))}
            </div>
          )}
        </>
      )}
    </Fold>
  );
}

function cost({ input, output, cache_read: cached, cost, unpriced }: Schemas["LlmUsage"]) {
  if (!input) return "";
  const price = [(cost || !unpriced) && dollars(cost ?? 0), unpriced && t("price unknown")].filter(Boolean).join(" + ");
  const share = cached && t("{share}% cached", { share: Math.round((100 * cached) / input) });
  return [t("{input} in, {output} out", { input: count(input), output: count(output) }), share, price].filter(Boolean).join(" · ");
}

function Ending({ item: { event, said }, end, last }: { item: Item; end: Schemas["End"]; last: boolean }) {
  const { id } = use(Workspace);
  return (
    <div className="ending stack">
      {end.outcome === "answered" && !said && <Markdown text={end.text} local={local} />}
      {end.outcome === "failed" && <p className="problem">{end.cause || end.text}</p>}
      {end.outcome === "stopped" && <small>{t("Stopped")}</small>}
      {[...(end.notes ?? []), ...(end.truncated ? [t("The answer was cut short.")] : [])].map((note) => (
        <div key={note} className="notice">
          <Markdown text={note} />
        </div>
      ))}
      <div className="row">
        {end.outcome === "answered" && <IconButton icon={Copy} label={t("Copy")} onClick={() => copy(end.text)} />}
        {last && <IconButton icon={RotateCcw} label={t("Answer again")} onClick={() => send(id, { text: "/retry" })} />}
        {last && <IconButton icon={Undo2} label={t("Undo its changes to files")} onClick={() => send(id, { text: "/undo" })} />}
        {atLeast("owner") && (
          <Link
            className="button quiet square"
            href={`/activity/replay/${id}/${event.seq}`}
            aria-label={t("Replay this turn")}
            title={t("Replay this turn")}
          >
            <History aria-hidden />
          </Link>
        )}
        <small>{cost(end.usage)}</small>
      </div>
    </div>
  );
}

function Shown({ item, last }: { item: Item; last: boolean }) {
  const { message, reply, end, notice, compaction, recall, time = "" } = item.event;
  if (item.erased) return <p className="divider">{t("Messages were erased here")}</p>;
  if (message?.retry) return <p className="divider">{t("Asked again")}</p>;
  if (message) {
    const attached = [...(message.context ?? "").matchAll(/^<attachment path="([^"]+)"/gm)].map((match) => match[1] ?? "");
    return (
      <div className="said" title={moment(time)}>
        {!isMe(message.from.id) && <b>{message.from.name}</b>}
        <Pictures pictures={message.pictures} />
        {message.text && <p className="pre">{message.text}</p>}
        {[...new Set(attached)].map((path) => (
          <FileLink key={path} path={path} />
        ))}
        {message.plan && <Badge>{t("Plan")}</Badge>}
      </div>
    );
  }
  if (reply) {
    const join = (type: string) => (reply.message.blocks ?? []).flatMap((block) => (block.type === type ? (block.text ?? "") : [])).join("");
    return (
      <div className="answer">
        {join("thinking") && <Thought text={join("thinking")} />}
        {join("text") && <Markdown text={join("text")} local={local} />}
        {item.steps.map((step) => (
          <ToolStep key={step.id} step={step} />
        ))}
      </div>
    );
  }
  if (end) return <Ending item={item} end={end} last={last} />;
  if (notice) {
    return (
      <div className={`notice ${notice.failed ? "bad" : ""}`}>
        {notice.job && <small>{moment(time)}</small>}
        <Markdown text={notice.text} local={local} />
      </div>
    );
  }
  if (compaction) return <p className="divider">{t("Earlier messages were summarised")}</p>;
  return (
    <small className="row">
      <BookOpen aria-hidden /> {t("Recalled from memory: {count}", { count: recall?.entries?.length ?? 0 })}
    </small>
  );
}

/** One item of the chat. It is drawn again only when one of its steps has moved on. */
export const Entry = memo(
  Shown,
  (a, b) =>
    a.last === b.last &&
    a.item.said === b.item.said &&
    a.item.steps.every((step, i) => step.call === b.item.steps[i]?.call && step.result === b.item.steps[i]?.result),
);
