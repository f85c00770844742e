import { useMutation } from "@tanstack/react-query";
import { type LucideIcon, X } from "lucide-react";
import { type ComponentProps, type ReactNode, useEffect, useId, useRef, useState } from "react";
import { Link, useLocation } from "wouter";
import { ApiError, atLeast, queries, type Role } from "../api";
import { store, useStore } from "../store";
import { moment, relative, words } from "../words";

const t = words({});

/** An error in words for people. */
export const reason = (error: unknown) =>
  error instanceof TypeError ? t("Chela cannot be reached.") : error instanceof Error ? error.message : String(error);

type ButtonProps = ComponentProps<"button"> & { look?: "plain" | "primary" | "quiet" | "danger"; icon?: LucideIcon };

export function Button({ look = "plain", icon: Icon, children, className = "", ...rest }: ButtonProps) {
  return (
    <button type="button" className={`button ${look} ${className}`} {...rest}>
      {Icon && <Icon aria-hidden />}
      {children}
    </button>
  );
}

export function IconButton({ label, ...rest }: ButtonProps & { label: string; icon: LucideIcon }) {
  return <Button look="quiet" aria-label={label} title={label} {...rest} className={`square ${rest.className ?? ""}`} />;
}

/** A label around one input, select or textarea. */
export function Field({ label, hint, children }: { label: string; hint?: ReactNode; children: ReactNode }) {
  return (
    <div className="field">
      {/* biome-ignore lint/a11y/noLabelWithoutControl: the control is its child */}
      <label>
        <span>{label}</span>
        {children}
      </label>
      {hint && <small>{hint}</small>}
    </div>
  );
}

export function Badge({ tone = "", children }: { tone?: "" | "good" | "warn" | "bad"; children: ReactNode }) {
  return <span className={`badge ${tone}`}>{children}</span>;
}

export function Time({ at }: { at: string }) {
  return (
    <time dateTime={at} title={moment(at)}>
      {relative(at)}
    </time>
  );
}

/** What stands where a list has nothing: what would be here, and how to get it. */
export function Empty({ icon: Icon, title, children }: { icon: LucideIcon; title: string; children?: ReactNode }) {
  return (
    <div className="empty">
      <Icon aria-hidden />
      <p className="empty-title">{title}</p>
      {children && <div>{children}</div>}
    </div>
  );
}

export function Problem({ error }: { error: unknown }) {
  return error ? (
    <p className="problem" role="alert">
      {reason(error)}
    </p>
  ) : null;
}

/** Shows a query's answer, or that it is on its way, or why there is none. */
export function Loaded<T>({
  query,
  children,
}: {
  query: { data: T | undefined; error: unknown; refetch(): unknown };
  children: (data: T) => ReactNode;
}) {
  if (query.data !== undefined) return children(query.data);
  if (!query.error) return <Loading />;
  return (
    <div className="stack">
      <Problem error={query.error} />
      <Button onClick={() => query.refetch()}>{t("Try again")}</Button>
    </div>
  );
}

export const Loading = () => (
  <p className="loading" role="status">
    {t("Loading…")}
  </p>
);

export function useTitle(title: string) {
  useEffect(() => {
    document.title = `${title} · Chela`;
  }, [title]);
}

export type Tab = [path: string, name: ReactNode, least?: Role];

/** One of the app's places. Each tab is a path, its name and who sees it; the first is also at the place's own path. */
export function Page({ title, tabs: all = [], children }: { title: string; tabs?: Tab[]; children: ReactNode }) {
  const tabs = all.filter(([, , least = "guest"]) => atLeast(least));
  const [location] = useLocation();
  const current = tabs.findLast(([path]) => `${location}/`.startsWith(`${path}/`)) ?? tabs[0];
  useTitle(title);
  useEffect(() => {
    document.querySelector(`.tabs [href$="${current?.[0]}"]`)?.scrollIntoView({ block: "nearest", inline: "center" });
  }, [current?.[0]]);
  return (
    <main className="page" id="main">
      <header>
        <h1>{title}</h1>
        {tabs.length > 1 && (
          <nav className="tabs" aria-label={title}>
            {tabs.map(([path, name]) => (
              <Link key={path} href={path} aria-current={path === current?.[0] ? "page" : undefined}>
                {name}
              </Link>
            ))}
          </nav>
        )}
      </header>
      {children}
    </main>
  );
}

export function Section({ title, actions, children }: { title: string; actions?: ReactNode; children: ReactNode }) {
  return (
    <section className="section">
      <div className="row between">
        <h2>{title}</h2>
        {actions && <div className="row">{actions}</div>}
      </div>
      {children}
    </section>
  );
}

/** A modal dialog that is open for as long as it is rendered. The browser traps the focus, and gives it back. */
export function Dialog({ title, wide, onClose, children }: { title: string; wide?: boolean; onClose(): void; children: ReactNode }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  const [opener] = useState(document.activeElement);
  useEffect(() => {
    dialog.current?.showModal();
    dialog.current?.querySelector<HTMLElement>("input, textarea")?.focus();
    return () => (opener instanceof HTMLElement ? opener.focus() : undefined);
  }, [opener]);
  return (
    <dialog ref={dialog} className={wide ? "wide" : ""} aria-labelledby={heading} onClose={(event) => event.target === dialog.current && onClose()}>
      <div className="row between nowrap">
        <h2 id={heading}>{title}</h2>
        <IconButton icon={X} label={t("Close")} onClick={onClose} />
      </div>
      {children}
    </dialog>
  );
}

const question = store<{ text: string; verb: string; answer(yes: boolean): void } | undefined>(undefined);

/** Asks before something that cannot be taken back. */
export const confirm = (text: string, verb: string) => new Promise<boolean>((answer) => question.set({ text, verb, answer }));

const toasts = store<{ id: number; text: string; bad: boolean }[]>([]);
let lastToast = 0;

export function toast(text: string, bad = false) {
  const id = ++lastToast;
  toasts.set([...toasts.get().slice(-2), { id, text, bad }]);
  setTimeout(() => toasts.set(toasts.get().filter((other) => other.id !== id)), bad ? 10_000 : 3000);
}

/** Where confirm and toast appear. */
export function Overlays() {
  const asked = useStore(question);
  const answer = (yes: boolean) => {
    question.set(undefined);
    asked?.answer(yes);
  };
  return (
    <>
      <div className="toasts" role="status">
        {useStore(toasts).map(({ id, text, bad }) => (
          <p key={id} className={bad ? "bad" : ""}>
            {text}
          </p>
        ))}
      </div>
      {asked && (
        <Dialog title={asked.verb} onClose={() => answer(false)}>
          <p>{asked.text}</p>
          <div className="row end">
            <Button onClick={() => answer(false)}>{t("Cancel")}</Button>
            <Button look="danger" onClick={() => answer(true)}>
              {asked.verb}
            </Button>
          </div>
        </Dialog>
      )}
    </>
  );
}

/** A change. Afterwards every query on the page is asked again. A failure is a toast, unless a form shows it inline with Problem. */
export function useAction<In = void, Out = unknown>(change: (input: In) => Promise<Out>, options: { done?(out: Out): void; inline?: boolean } = {}) {
  return useMutation({
    mutationFn: change,
    onSuccess: (out) => options.done?.(out),
    onError: (error) => options.inline || toast(reason(error), true),
    onSettled: (_, error) => (error && !(error instanceof ApiError) ? undefined : queries.invalidateQueries()),
  });
}

/** A value once it has stopped changing, as for a search box. */
export function useSettled<T>(value: T, delay = 200) {
  const [settled, settle] = useState(value);
  useEffect(() => {
    const timer = setTimeout(settle, delay, value);
    return () => clearTimeout(timer);
  }, [value, delay]);
  return settled;
}

export async function copy(text: string) {
  if (navigator.clipboard) await navigator.clipboard.writeText(text);
  else {
    // Plain HTTP on a LAN has only the older way.
    addEventListener("copy", (event) => [event.clipboardData?.setData("text/plain", text), event.preventDefault()], { once: true });
    document.execCommand("copy");
  }
  toast(t("Copied"));
}
