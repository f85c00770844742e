import { MessageCircle, Sprout } from "lucide-react";
import { useState } from "react";
import { api, body, http, live, type Schemas } from "../../api";
import { language } from "../../preferences";
import { Badge, Button, confirm, Empty, Loaded, Loading, Section, Time, toast, useAction } from "../../ui/kit";
import { keyOf, Rows, useHolder, Whose } from "../memory/shared";
import "./learning.css";
import { Review, State } from "./Review";
import { named, percent, t } from "./words";

type Learned = Schemas["Learned"];

const waits = ({ state }: Learned) => state === "ready" || state === "unreviewed";

export function Learning() {
  const query = useHolder();
  const learned = api.useQuery("get", "/api/learning", { params: { query } }, live);
  const [open, setOpen] = useState("");
  const pass = useAction(() => body(http.POST("/api/learning/pass", { params: { query } })), {
    done: ({ lessons, proposals }) => toast(t("New lessons: {lessons}. New proposals: {proposals}.", { lessons, proposals })),
  });
  const row = (item: Learned) => <Row key={item.id} item={item} onOpen={() => setOpen(item.id)} />;
  return (
    <>
      <div className="row">
        <Whose agent />
        <Button icon={Sprout} disabled={pass.isPending} onClick={() => pass.mutate()}>
          {t("Learn now")}
        </Button>
        {pass.isPending && <Loading />}
      </div>
      <Loaded query={learned}>
        {(all) => {
          const [waiting, past] = [all?.filter(waits) ?? [], all?.filter((item) => !waits(item)) ?? []];
          return (
            <>
              {!all?.length && (
                <Empty icon={Sprout} title={t("Nothing has been learned yet")}>
                  {t("Lessons come from failures that were mended, from your corrections, and from /reflect in a chat.")}
                </Empty>
              )}
              {waiting.length > 0 && (
                <Section title={t("To review")}>
                  <Rows of={waiting}>{row}</Rows>
                </Section>
              )}
              {past.length > 0 && (
                <Timeline key={keyOf(query)}>
                  <Rows of={past} className="timeline">
                    {row}
                  </Rows>
                </Timeline>
              )}
            </>
          );
        }}
      </Loaded>
      {open && <Review id={open} onClose={() => setOpen("")} />}
    </>
  );
}

function Timeline({ children }: { children: React.ReactNode }) {
  const holder = useHolder();
  const narrate = useAction(() => body(http.POST("/api/learning/narration", { params: { query: { ...holder, language: language() } } })));
  const button = (
    <Button icon={MessageCircle} disabled={narrate.isPending} onClick={() => narrate.mutate()}>
      {t("Tell me about it")}
    </Button>
  );
  return (
    <Section title={t("Timeline")} actions={button}>
      {narrate.isPending && <Loading />}
      {narrate.data && (
        <p className="card pre" role="status">
          {narrate.data.text}
        </p>
      )}
      {children}
    </Section>
  );
}

function Row({ item, onOpen }: { item: Learned; onOpen(): void }) {
  const query = useHolder();
  const judge = useAction((verb: "approve" | "reject") => http.POST("/api/facts/{id}/{verb}", { params: { path: { id: item.id, verb }, query } }));
  const drop = async () => (await confirm(t("Drop this lesson? The agent will no longer be shown it."), t("Drop"))) && judge.mutate("reject");
  return (
    <li className="row between nowrap">
      <div className="learned">
        <p>{item.text.split("`").map((part, i) => (i % 2 ? <code key={String(i)}>{part}</code> : part))}</p>
        <small className="row">
          <Badge>{named(item.kind)}</Badge>
          {item.state !== "in use" && <State of={item.state} />}
          {item.lesson && <span>{t("Confidence {n}%", { n: percent(item.confidence ?? 0) })}</span>}
          {item.types?.length ? <span>{item.types.join(", ")}</span> : null}
          <Time at={item.at} />
        </small>
      </div>
      {item.lesson ? (
        <fieldset className="row end verbs" disabled={judge.isPending}>
          {waits(item) && <Button onClick={() => judge.mutate("approve")}>{t("Approve")}</Button>}
          <Button look="quiet" onClick={drop}>
            {t("Drop")}
          </Button>
        </fieldset>
      ) : (
        <Button className="verbs" look={waits(item) ? "primary" : "quiet"} onClick={onOpen}>
          {t(waits(item) ? "Review" : "Details")}
        </Button>
      )}
    </li>
  );
}
