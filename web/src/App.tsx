import { useQuery } from "@tanstack/react-query";
import { Activity, Blocks, BookOpen, ListChecks, MessageCircle, Settings } from "lucide-react";
import { Component, lazy, type ReactNode, Suspense, useEffect } from "react";
import { Link, Redirect, Route, Switch, useLocation, useRoute } from "wouter";
import { api, atLeast, body, deviceKey, http, live, me } from "./api";
import { language, loadPreferences, preferences } from "./preferences";
import { SignIn } from "./SignIn";
import { useStore } from "./store";
import { Button, Loaded, Loading, Overlays, Problem } from "./ui/kit";
import { words } from "./words";

const t = words({
  Places: ["导航", "導覽", "ナビゲーション"],
  "{count} unread": ["{count} 个未读", "{count} 個未讀", "未読 {count} 件"],
  "{count} waiting": ["{count} 项待处理", "{count} 項待處理", "{count} 件が待機中"],
});

const Welcome = lazy(() => import("./pages/welcome/Welcome"));
const Browser = lazy(() => import("./pages/browser/Browser"));

const places = [
  { path: "/chat", name: "Chat", least: "guest", Icon: MessageCircle, View: lazy(() => import("./chat/Chat")) },
  { path: "/activity", name: "Activity", least: "member", Icon: Activity, View: lazy(() => import("./pages/activity/Activity")) },
  { path: "/memory", name: "Memory", least: "member", Icon: BookOpen, View: lazy(() => import("./pages/memory/Memory")) },
  { path: "/work", name: "Work", least: "member", Icon: ListChecks, View: lazy(() => import("./pages/work/Work")) },
  { path: "/abilities", name: "Abilities", least: "owner", Icon: Blocks, View: lazy(() => import("./pages/abilities/Abilities")) },
  { path: "/settings", name: "Settings", least: "guest", Icon: Settings, View: lazy(() => import("./pages/settings/Settings")) },
] as const;

export function App() {
  const { theme } = useStore(preferences);
  const signedIn = useStore(deviceKey) !== "";
  const [invited, params] = useRoute("/sign-in/:code");
  const lang = language();
  useEffect(() => {
    document.documentElement.lang = lang;
    document.documentElement.dataset.theme = theme;
  }, [lang, theme]);
  return (
    <div key={lang} className="app">
      {signedIn && !invited ? <Known /> : <SignIn key={params?.code} code={params?.code} />}
      <Overlays />
    </div>
  );
}

async function identify() {
  const [who] = await Promise.all([body(http.GET("/api/me")), loadPreferences()]);
  if (JSON.stringify(who) !== JSON.stringify(me.get())) me.set(who);
  return true;
}

function Known() {
  const known = useQuery({ queryKey: ["me"], queryFn: identify, refetchInterval: 60_000 });
  const { id, role } = useStore(me);
  const [location] = useLocation();
  if (id && (location !== "/" || known.data || known.error)) return <Shell key={id + role} />;
  return (
    <main className="page">
      <Loaded query={known}>{() => null}</Loaded>
    </main>
  );
}

function Shell() {
  const [location] = useLocation();
  const open = places.filter(({ least }) => atLeast(least));
  const approvals = api.useQuery("get", "/api/approvals", {}, live);
  const pairings = api.useQuery("get", "/api/pairings", {}, { ...live, enabled: atLeast("admin") });
  const proposals = api.useQuery("get", "/api/memory/unreviewed", {}, { refetchInterval: 30_000, enabled: atLeast("member") });
  const waiting = [approvals, pairings, proposals].reduce((sum, { data }) => sum + (data?.length ?? 0), 0);
  const unread = api.useQuery("get", "/api/unread", {}, live).data ?? [];
  const { conversation = "" } = useStore(preferences);
  if (location.startsWith("/welcome") && atLeast("owner")) {
    return (
      <Guarded>
        <Welcome />
      </Guarded>
    );
  }
  return (
    <>
      <nav className="places" aria-label={t("Places")}>
        <img src="/app/icon.svg" alt="Chela" />
        {open.map(({ path, name, Icon }) => (
          <Link
            key={path}
            href={path === "/chat" ? `/chat/${unread[0] ?? conversation}` : path}
            aria-current={location.startsWith(path) ? "page" : undefined}
          >
            <Icon aria-hidden />
            {t(name)}
            {path === "/chat" && unread.length > 0 && (
              <b role="status" aria-label={t("{count} unread", { count: unread.length })}>
                {unread.length}
              </b>
            )}
            {path === "/activity" && waiting > 0 && (
              <b role="status" aria-label={t("{count} waiting", { count: waiting })}>
                {waiting}
              </b>
            )}
          </Link>
        ))}
      </nav>
      <Switch>
        {open.map(({ path, View }) => (
          <Route key={path} path={`${path}/*?`}>
            <Guarded key={path}>
              <View />
            </Guarded>
          </Route>
        ))}
        <Route path="/browser/:id">
          <Guarded>
            <Browser />
          </Guarded>
        </Route>
        <Route>
          <main className="page">{atLeast("owner") ? <Landing /> : <Redirect replace to={`/chat/${conversation}`} />}</main>
        </Route>
      </Switch>
    </>
  );
}

/** Leads to the first steps while there is no model, and once if a model was only detected. */
function Landing() {
  const { conversation = "", welcomed } = preferences.get();
  return (
    <Loaded query={api.useQuery("get", "/api/setup", {}, { gcTime: 0 })}>
      {({ configured, found }) => <Redirect replace to={configured || (found && welcomed) ? `/chat/${conversation}` : "/welcome"} />}
    </Loaded>
  );
}

/** Keeps a page that is loading, or has failed, from taking the navigation with it. */
class Guarded extends Component<{ children: ReactNode }, { error?: unknown }> {
  override state: { error?: unknown } = {};
  static getDerivedStateFromError = (error: unknown) => ({ error });
  override render() {
    if (!this.state.error) return <Suspense fallback={<Loading />}>{this.props.children}</Suspense>;
    return (
      <main className="page">
        <Problem error={this.state.error} />
        <Button onClick={() => location.reload()}>{t("Try again")}</Button>
      </main>
    );
  }
}
