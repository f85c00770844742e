import { useState } from "react";
import { atLeast, http, me } from "../../api";
import { useStore } from "../../store";
import { Button, Field, Section, toast, useAction } from "../../ui/kit";
import { Ask } from "./Ask";
import { exportPerson, t } from "./persons";

export function Account() {
  const self = useStore(me);
  const [asking, ask] = useState(false);
  const act = useAction((deed: () => Promise<unknown>) => deed());
  const title = t(self.login ? "Change the password" : "Set a password");
  async function setPassword(field: (name: string) => string) {
    const body = { login: field("login"), password: field("password"), current: field("current") };
    await http.PUT("/api/people/{id}/password", { params: { path: { id: self.id } }, body });
    toast(t("Saved"));
  }
  return (
    <div className="stack settings apart">
      {!atLeast("owner") && <p>{t("You are {name}, with the role {role}.", { name: self.name, role: t(self.role) })}</p>}
      <Section title={t("Password")} actions={<Button onClick={() => ask(true)}>{title}</Button>}>
        <p className="soft">{t("With a password you can sign in on any device. Setting one signs your other devices out.")}</p>
      </Section>
      {!atLeast("owner") && (
        <Section title={t("Your data")}>
          <p className="soft">
            {t("Your conversations, memories, jobs, tasks and files. The owner of this Chela can read them too, and can erase them for you.")}
          </p>
          <fieldset className="row" disabled={act.isPending}>
            <Button onClick={() => act.mutate(() => exportPerson(self.id))}>{t("Export data")}</Button>
          </fieldset>
        </Section>
      )}
      {asking && (
        <Ask title={title} verb={t("Save")} submit={setPassword} onClose={() => ask(false)}>
          <Field label={t("Login")}>
            <input name="login" required defaultValue={self.login} autoComplete="username" autoCapitalize="off" />
          </Field>
          {self.login && !atLeast("owner") && (
            <Field label={t("Present password")}>
              <input name="current" type="password" required autoComplete="current-password" />
            </Field>
          )}
          <Field label={t("New password")} hint={t("At least 12 characters.")}>
            <input name="password" type="password" required minLength={12} autoComplete="new-password" />
          </Field>
        </Ask>
      )}
    </div>
  );
}
