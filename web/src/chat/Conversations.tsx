import { keepPreviousData } from "@tanstack/react-query";
import { SquarePen } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { api, live } from "../api";
import { Badge, Button, Problem, Time, useSettled } from "../ui/kit";
import { t } from "./words";

/** One's conversations, searched by title and by what was said in them. */
export function Conversations({ current, onPick }: { current: string; onPick(): void }) {
  const [typed, setTyped] = useState("");
  const [limit, setLimit] = useState(50);
  const query = useSettled(typed.trim());
  const list = api.useQuery(
    "get",
    "/api/conversations",
    { params: { query: { limit: query ? 1000 : limit } } },
    { ...live, placeholderData: keepPreviousData },
  );
  const found = api.useQuery("post", "/api/memory/search", { body: { query, kinds: ["turn"], limit: 100 } }, { enabled: query !== "" });
  const unread = api.useQuery("get", "/api/unread").data;
  const quotes = new Map(found.data?.hits?.toReversed().map((hit) => [hit.thread, hit.text]));
  const shown = (list.data ?? []).filter(({ id, title, name }) => quotes.has(id) || `${title} ${name}`.toLowerCase().includes(query.toLowerCase()));
  return (
    <nav className="conversations" aria-label={t("Conversations")}>
      <div className="row nowrap">
        <input
          className="grow"
          type="search"
          aria-label={t("Search conversations")}
          placeholder={t("Search")}
          value={typed}
          onChange={(event) => setTyped(event.target.value)}
        />
        <Link className="button square" href="/chat" aria-label={t("New conversation")} title={t("New conversation")} onClick={onPick}>
          <SquarePen aria-hidden />
        </Link>
      </div>
      <div className="scrolled">
        {shown.map(({ id, title, agent, updated, busy }) => (
          <Link key={id} href={`/chat/${id}`} aria-current={id === current ? "page" : undefined} onClick={onPick}>
            <span className="clip">{title}</span>
            <small className="clip">
              {unread?.includes(id) && <Badge tone="warn">{t("Unread")}</Badge>} {agent !== "main" && `${agent} · `}
              {quotes.get(id) ?? (busy ? t("Working…") : <Time at={updated} />)}
            </small>
          </Link>
        ))}
        {list.data && shown.length === 0 && <small>{t(query ? "Nothing matches." : "Your conversations will be here.")}</small>}
        {!query && shown.length === limit && limit < 1000 && (
          <Button look="quiet" onClick={() => setLimit(limit + 50)}>
            {t("Show more")}
          </Button>
        )}
        {!list.data && <Problem error={list.error} />}
      </div>
    </nav>
  );
}
