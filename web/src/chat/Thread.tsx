import { ArrowDown, Play } from "lucide-react";
import { lazy, Suspense, useEffect, useLayoutEffect, useMemo, useRef, useState } from "react";
import { api, me, queries } from "../api";
import { useStore } from "../store";
import { Approval } from "../ui/Approval";
import { Thought } from "../ui/Fold";
import { Button, IconButton, Loading, Problem, reason, toast } from "../ui/kit";
import { Markdown } from "../ui/Markdown";
import { Composer } from "./Composer";
import { handsFree, restoreDraft } from "./drafts";
import { Entry } from "./Entry";
import { follow } from "./follow";
import { fold } from "./items";
import { discard, outbox, send } from "./outbox";
import { t } from "./words";

const HandsFree = lazy(() => import("./voice/HandsFree"));

/** Keeps the end in view while the reader is there, and their place when earlier messages are put above. */
function useScroll(first: number | undefined) {
  const scroller = useRef<HTMLDivElement>(null);
  const fromEnd = useRef(0);
  const [away, setAway] = useState(false);
  const toEnd = (gap = 0) => {
    const box = scroller.current;
    if (box) box.scrollTop = box.scrollHeight - box.clientHeight - gap;
  };
  // biome-ignore lint/correctness/useExhaustiveDependencies: it follows the first event
  useLayoutEffect(() => toEnd(fromEnd.current), [first]);
  // biome-ignore lint/correctness/useExhaustiveDependencies: the elements last as long as the thread
  useEffect(() => {
    const box = scroller.current as HTMLElement;
    let top = 0;
    let stuck = true;
    const measure = () => {
      fromEnd.current = box.scrollHeight - box.clientHeight - box.scrollTop;
      stuck = fromEnd.current < 40 || (stuck && box.scrollTop >= top);
      top = box.scrollTop;
      setAway(!stuck);
    };
    const observer = new ResizeObserver(() => [stuck && toEnd(), measure()]);
    observer.observe(box);
    observer.observe(box.firstElementChild as Element);
    box.addEventListener("scroll", measure);
    return () => observer.disconnect();
  }, []);
  return { scroller, away, toEnd };
}

export function Thread({ id }: { id: string }) {
  const [{ view, run, earlier }] = useState(() => follow(id));
  useEffect(() => {
    const leaving = new AbortController();
    run(leaving.signal);
    return () => leaving.abort();
  }, [run]);
  const { events, draft, status, offline, error, busy: wasBusy } = useStore(view);
  const { items, approval, busy, planned } = useMemo(() => fold(events ?? [], wasBusy), [events, wasBusy]);
  const letters = useStore(outbox).filter((letter) => letter.conversation === id);
  const theirs = (api.useQuery("get", "/api/conversations/{id}", { params: { path: { id } } }).data?.owner ?? me.get().id) !== me.get().id;
  const talking = useStore(handsFree) === id;
  const first = events?.[0]?.seq;
  const { scroller, away, toEnd } = useScroll(first);
  const ending = items.findLast((item) => item.event.end)?.event;

  // A turn may have changed the title, the files that are shown, and much else.
  const wasWorking = useRef(busy);
  useEffect(() => {
    if (wasWorking.current && !busy) queries.invalidateQueries();
    wasWorking.current = busy;
  }, [busy]);

  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so keys must reach it */}
      <div className="thread" ref={scroller} tabIndex={0}>
        <div className="column">
          <Problem error={error} />
          {!events && !error && <Loading />}
          {(first ?? 1) > 1 && (
            <Button look="quiet" onClick={() => earlier().catch((error) => toast(reason(error), true))}>
              {t("Show earlier messages")}
            </Button>
          )}
          {items.map((item) => (
            <Entry key={item.event.seq} item={item} last={!busy && !theirs && item.event === ending} />
          ))}
          {(draft.text || draft.thinking) && (
            <div className="answer">
              {draft.thinking && <Thought text={draft.thinking} />}
              <Markdown text={draft.text} growing />
            </div>
          )}
          {approval && <Approval key={approval.code} request={approval} />}
          {busy && !approval && <p className="working">{status || t("Working…")}</p>}
          {!busy && !theirs && planned && ending?.end?.outcome === "answered" && (
            <Button look="primary" className="go" icon={Play} onClick={() => send(id, { text: "/go" })}>
              {t("Carry out the plan")}
            </Button>
          )}
          {letters.map(({ message: { key, text = "" }, refused }) => (
            <div key={key} className={`said ${refused ? "" : "unsent"}`}>
              <p className="pre">{text}</p>
              {refused ? <Problem error={refused} /> : <small>{t("Sending…")}</small>}
              {refused && <Button onClick={() => [restoreDraft(id, text), discard(key)]}>{t("Edit")}</Button>}
            </div>
          ))}
        </div>
      </div>
      <p className="unseen" role="status">
        {approval ? approval.reason : busy ? t("Working…") : ending?.end?.text.slice(0, 1000)}
      </p>
      <div className="dock">
        {away && <IconButton look="plain" className="latest" icon={ArrowDown} label={t("Go to the latest")} onClick={() => toEnd()} />}
        <p className="warn" role="status">
          {offline && t("Reconnecting…")}
        </p>
        <Suspense>{talking && events && <HandsFree id={id} view={view} busy={busy} />}</Suspense>
        {theirs ? (
          <small>{t("This is someone else's conversation, so you can only read it.")}</small>
        ) : (
          <Composer
            id={id}
            busy={busy}
            submit={async (message) => {
              send(id, message);
              toEnd();
            }}
          />
        )}
      </div>
    </>
  );
}
