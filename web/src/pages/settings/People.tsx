import { Ellipsis } from "lucide-react";
import { useState } from "react";
import { api, atLeast, body, http, isMe, me, roles, type Schemas } from "../../api";
import { Badge, Button, confirm, copy, Dialog, Field, IconButton, Problem, Section, useAction } from "../../ui/kit";
import { Ask } from "./Ask";
import { isLoopback, lastAddress } from "./Devices";
import { Listing } from "./Listing";
import { exportPerson, t } from "./persons";

type Given = Schemas["RoleRequest"]["role"];

/** The roles below one's own. */
const lower = () => roles.slice(0, roles.indexOf(me.get().role)) as Given[];

const roleOptions = () =>
  lower().map((role) => (
    <option key={role} value={role}>
      {t(role)}
    </option>
  ));

const accountHint = () => t("Such as telegram:1001, or email: and an address.");

export function People() {
  const [adding, setAdding] = useState(false);
  const [opened, open] = useState<Schemas["PeopleEntry"]>();
  const [invited, setInvited] = useState<Schemas["Invited"]>();
  const setRole = useAction(({ id, role }: { id: string; role: Given }) =>
    http.PATCH("/api/people/{id}", { params: { path: { id } }, body: { role } }),
  );
  async function add(field: (name: string) => string) {
    const person = {
      name: field("name"),
      role: field("role") as Given,
      accounts: field("account")
        .split(/[\s,]+/)
        .filter(Boolean),
    };
    setInvited(await body(http.POST("/api/people", { body: person })));
  }
  return (
    <div className="stack settings apart">
      <Listing
        title={t("People")}
        about={t("Invite people here, or let in those who write to your bot under Activity.")}
        add={[t("Add a person"), () => setAdding(true)]}
        query={api.useQuery("get", "/api/people")}
        row={(person) => {
          const { id, name, role, accounts, login } = person;
          const below = lower().includes(role as Given);
          return {
            key: id,
            title: <bdi>{isMe(id) ? t("You") : name}</bdi>,
            note: [
              login ?? [],
              (accounts ?? []).map(({ platform, id }) => (/^(oidc|directory)/.test(platform) ? platform.split("/")[0] : `${platform} ${id}`)),
              role === "owner" ? [] : `ID ${id}`,
            ]
              .flat()
              .join(" · "),
            extra: below ? (
              <>
                <select
                  aria-label={t("Role of {name}", { name })}
                  value={role}
                  onChange={(event) => setRole.mutate({ id, role: event.target.value as Given })}
                >
                  {roleOptions()}
                </select>
                {atLeast("owner") && <IconButton icon={Ellipsis} label={t("More for {name}", { name })} onClick={() => open(person)} />}
              </>
            ) : (
              <Badge>{t(role)}</Badge>
            ),
            remove: below
              ? [t("Remove"), t("{name} will be a stranger again.", { name }), () => http.DELETE("/api/people/{id}", { params: { path: { id } } })]
              : undefined,
          };
        }}
      />
      {atLeast("owner") && <Directory />}
      {adding && (
        <Ask title={t("Add a person")} submit={add} onClose={() => setAdding(false)}>
          <Field label={t("Name")}>
            <input name="name" required />
          </Field>
          <Field
            label={t("Role")}
            hint={t("Guests chat. Members also run commands, and have jobs and secrets. Admins also approve, and let people in.")}
          >
            <select name="role" defaultValue="member">
              {roleOptions()}
            </select>
          </Field>
          {atLeast("owner") && (
            <Field label={t("Account")} hint={accountHint()}>
              <input name="account" autoCapitalize="off" />
            </Field>
          )}
        </Ask>
      )}
      {opened && <More person={opened} invited={setInvited} onClose={() => open(undefined)} />}
      {invited && !adding && <Invitation {...invited} onClose={() => setInvited(undefined)} />}
    </div>
  );
}

async function erasePerson({ id, name }: Schemas["PeopleEntry"]) {
  const question = t("{name} will be removed, with their conversations, memories, jobs and files. This cannot be undone.", { name });
  if (await confirm(question, t("Erase data"))) await http.POST("/api/people/{id}/erase", { params: { path: { id } } });
}

function More({ person, invited, onClose }: { person: Schemas["PeopleEntry"]; invited(one: Schemas["Invited"]): void; onClose(): void }) {
  const params = { path: { id: person.id } };
  const [linking, setLinking] = useState(false);
  const act = useAction((deed: () => Promise<unknown>) => deed(), { done: onClose });
  if (linking) {
    return (
      <Ask
        title={t("Link an account")}
        submit={(field) => http.POST("/api/people/{id}/accounts", { params, body: { account: field("account") } })}
        onClose={onClose}
      >
        <Field label={t("Account")} hint={accountHint()}>
          <input name="account" required autoCapitalize="off" />
        </Field>
      </Ask>
    );
  }
  return (
    <Dialog title={person.name} onClose={onClose}>
      <fieldset className="row" disabled={act.isPending}>
        <Button onClick={() => act.mutate(() => body(http.POST("/api/people/{id}/invitation", { params })).then(invited))}>
          {t("New invitation")}
        </Button>
        <Button onClick={() => setLinking(true)}>{t("Link an account")}</Button>
        <Button onClick={() => act.mutate(() => exportPerson(person.id))}>{t("Export data")}</Button>
        <Button look="danger" onClick={() => act.mutate(() => erasePerson(person))}>
          {t("Erase data")}
        </Button>
      </fieldset>
    </Dialog>
  );
}

function Invitation({ name, code, onClose }: Schemas["Invited"] & { onClose(): void }) {
  const link = new URL(`/#/sign-in/${code}`, (isLoopback(location.hostname) && lastAddress.get()) || location.origin);
  return (
    <Dialog title={t("Invitation for {name}", { name })} onClose={onClose}>
      <p>{t("Give them one of these. It works once, for a week, and whoever uses it becomes them.")}</p>
      {[[t("In a browser"), link.href] as const, [t("To a bot"), `!link ${code}`] as const].map(([label, text]) => (
        <div key={label} className="row nowrap">
          <div className="grow">
            <small>{label}</small>
            <div>
              <code className="pre">{text}</code>
            </div>
          </div>
          <Button onClick={() => copy(text)}>{t("Copy")}</Button>
        </div>
      ))}
      {isLoopback(link.hostname) && (
        <p className="warn">{t("This address works only on this machine. Adding a device under Devices sets up one that others can reach.")}</p>
      )}
    </Dialog>
  );
}

function Directory() {
  const sync = useAction((version?: string) => body(http.POST("/api/directory", { params: { query: { version } } })), { inline: true });
  const { changes, problems, version, applied } = sync.data ?? {};
  return (
    <Section
      title={t("Directory")}
      actions={
        <Button disabled={sync.isPending} onClick={() => sync.mutate(undefined)}>
          {t("Compare")}
        </Button>
      }
    >
      <p className="soft">
        {t("People can come from the shared wiki's folder “people”, or from a Notion database that is named under Configuration.")}
      </p>
      <Problem error={sync.error ?? problems?.join("\n")} />
      {version &&
        (applied || !changes?.length ? (
          <p role="status">{t("Everyone is as the directory says.")}</p>
        ) : (
          <>
            <p className="card pre">{changes.join("\n")}</p>
            <div className="row">
              <Button look="primary" onClick={() => sync.mutate(version)}>
                {t("Make these changes")}
              </Button>
            </div>
          </>
        ))}
    </Section>
  );
}
