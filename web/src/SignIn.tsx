import { useMutation, useQuery } from "@tanstack/react-query";
import { type FormEvent, useEffect } from "react";
import { useLocation } from "wouter";
import { deviceKey, http, me, queries, request } from "./api";
import { Button, Field, Problem, useTitle } from "./ui/kit";
import { words } from "./words";

const t = words({
  "Sign in": ["登录", "登入", "サインイン"],
  "Sign in with {name}": ["使用 {name} 登录", "使用 {name} 登入", "{name} でサインイン"],
  Login: ["登录名", "登入名稱", "ログイン名"],
  Password: ["密码", "密碼", "パスワード"],
  "Use the link": ["使用链接", "使用連結", "リンクを使う"],
  "That account is no one's here. Ask the owner to add you.": [
    "该账号不属于这里的任何人。请让所有者添加你。",
    "該帳號不屬於這裡的任何人。請擁有者將你加入。",
    "このアカウントは登録されていません。オーナーに追加を依頼してください。",
  ],
  "Signing in failed. Try again; the owner finds the cause in the log.": [
    "登录失败，请重试。所有者可在日志中查看原因。",
    "登入失敗，請重試。擁有者可在日誌中查看原因。",
    "サインインできませんでした。もう一度お試しください。原因はオーナーがログで確認できます。",
  ],
  "Link or code": ["链接或代码", "連結或代碼", "リンクまたはコード"],
  "From your invitation, from /link in a chat app, or from chela web in a terminal.": [
    "来自你的邀请、聊天应用中的 /link，或终端中的 chela web。",
    "來自你的邀請、聊天軟體中的 /link，或終端機中的 chela web。",
    "招待、チャットアプリの /link、またはターミナルの chela web で入手できます。",
  ],
});

function deviceName() {
  const find = (names: Record<string, string>) => Object.entries(names).find(([mark]) => navigator.userAgent.includes(mark))?.[1];
  const browser = find({ Edg: "Edge", Firefox: "Firefox", Chrome: "Chrome", Safari: "Safari" });
  const system = find({ Android: "Android", iPhone: "iPhone", iPad: "iPad", Mac: "Mac", Windows: "Windows", Linux: "Linux" });
  return [browser, system].filter(Boolean).join(", ");
}

/** What stands in the place of a code when the provider's answer led to no one. */
const refusals = {
  unknown: "That account is no one's here. Ask the owner to add you.",
  failed: "Signing in failed. Try again; the owner finds the cause in the log.",
} as const;

async function signIn({ code, login, password }: Record<string, string>) {
  // A link that is opened again must not stand in the way of a device that is signed in.
  if (deviceKey.get() && (await http.GET("/api/preferences").catch(() => false))) return;
  if (code === "unknown" || code === "failed") throw new Error(t(refusals[code]));
  const given = { code: code?.trim().split(/[/ ]/).at(-1), login, password, name: deviceName() };
  const { key }: { key: string } = await (await request("/api/sign-in", { method: "POST", body: JSON.stringify(given) })).json();
  queries.removeQueries();
  me.set({ ...me.get(), id: "" });
  deviceKey.set(key);
}

const offer = async (): Promise<{ provider: string; passwords: boolean }> => (await request("/api/sign-in")).json();

export function SignIn({ code }: { code?: string }) {
  const [, navigate] = useLocation();
  const { mutate, error, isPending } = useMutation({ mutationFn: signIn, onSuccess: () => navigate("/", { replace: true }) });
  const { provider, passwords } = useQuery({ queryKey: ["sign-in"], queryFn: offer, enabled: !code || !!error }).data ?? {};
  useEffect(() => (code ? mutate({ code }) : undefined), [code, mutate]);
  useTitle(t("Sign in"));
  function submit(event: FormEvent<HTMLFormElement>) {
    event.preventDefault();
    mutate(Object.fromEntries([...new FormData(event.currentTarget)].map(([name, value]) => [name, String(value)])));
  }
  return (
    <main className="alone">
      <div className="card stack">
        <img src="/app/icon.svg" alt="" width={48} height={48} />
        <h1>Chela</h1>
        <Problem error={error} />
        {provider && (
          <a className="button primary" href="/api/sign-in/oidc">
            {t("Sign in with {name}", { name: provider })}
          </a>
        )}
        {passwords && (
          <form className="stack" onSubmit={submit}>
            <Field label={t("Login")}>
              <input name="login" required autoComplete="username" autoCapitalize="off" spellCheck="false" />
            </Field>
            <Field label={t("Password")}>
              <input name="password" type="password" required autoComplete="current-password" />
            </Field>
            <Button type="submit" look={provider ? "plain" : "primary"} disabled={isPending}>
              {t("Sign in")}
            </Button>
          </form>
        )}
        <form className="stack" onSubmit={submit}>
          <Field label={t("Link or code")} hint={t("From your invitation, from /link in a chat app, or from chela web in a terminal.")}>
            <input name="code" required autoComplete="off" spellCheck="false" />
          </Field>
          <Button type="submit" look={provider || passwords ? "plain" : "primary"} disabled={isPending}>
            {t(passwords ? "Use the link" : "Sign in")}
          </Button>
        </form>
      </div>
    </main>
  );
}
