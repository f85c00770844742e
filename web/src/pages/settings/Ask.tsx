import type { ReactNode } from "react";
import { Button, Dialog, Problem, useAction } from "../../ui/kit";
import { words } from "../../words";

const t = words({});

/** A dialog whose form is sent by `submit`, which reads the controls by name. It closes unless that fails. */
export function Ask({
  title,
  verb = t("Add"),
  submit,
  onClose,
  children,
}: {
  title: string;
  verb?: string;
  submit(field: (name: string) => string): Promise<unknown>;
  onClose(): void;
  children: ReactNode;
}) {
  const action = useAction((form: FormData) => submit((name) => String(form.get(name) ?? "").trim()), { done: onClose, inline: true });
  return (
    <Dialog title={title} onClose={onClose}>
      <form className="stack" onSubmit={(event) => [event.preventDefault(), action.mutate(new FormData(event.currentTarget))]}>
        {children}
        <Problem error={action.error} />
        <div className="row end">
          <Button onClick={onClose}>{t("Cancel")}</Button>
          <Button type="submit" look="primary" disabled={action.isPending}>
            {verb}
          </Button>
        </div>
      </form>
    </Dialog>
  );
}
