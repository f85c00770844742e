import { useQuery } from "@tanstack/react-query";
import { Download, FileText, X } from "lucide-react";
import { createContext, type ReactNode, use } from "react";
import { request } from "../api";
import { Code } from "../ui/Code";
import { Frame } from "../ui/Frame";
import { Button, Empty, IconButton, Loaded } from "../ui/kit";
import { Markdown } from "../ui/Markdown";
import { save } from "../ui/save";
import { t } from "./words";

/** The conversation whose files are meant, and how to open one on the canvas. */
export const Workspace = createContext({ id: "", open: (_path: string) => {} });

const pictures: Record<string, string> = { png: "png", jpg: "jpeg", jpeg: "jpeg", gif: "gif", webp: "webp", avif: "avif", svg: "svg+xml" };
const extension = (path: string) => path.split(".").at(-1)?.toLowerCase() ?? "";
const base = (path: string) => path.split(/[/\\]/).at(-1) ?? path;

export const dataURL = (blob: Blob) =>
  new Promise<string>((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });

/** A picture gets a data: address. One with this app's origin would let an SVG, opened by itself, act as the app. */
function useFile(path: string) {
  const { id } = use(Workspace);
  return useQuery({
    queryKey: ["file", id, path],
    gcTime: 60_000,
    refetchOnWindowFocus: false,
    async queryFn() {
      const blob = await (await request(`/api/conversations/${id}/file?${new URLSearchParams({ path })}`)).blob();
      const kind = pictures[extension(path)];
      if (kind) return { blob, picture: await dataURL(new Blob([blob], { type: `image/${kind}` })) };
      const text = blob.size < 20e6 ? await blob.text() : "\0";
      return { blob, text: text.includes("\0") || extension(path) === "pdf" ? undefined : text };
    },
  });
}

export function FileLink({ path, children }: { path: string; children?: ReactNode }) {
  const { open } = use(Workspace);
  return (
    <Button className="file" icon={FileText} title={path} onClick={() => open(path)}>
      {children || base(path)}
    </Button>
  );
}

function FilePicture({ path, label }: { path: string; label: ReactNode }) {
  const picture = useFile(path).data?.picture;
  return picture ? <img className="picture" src={picture} alt={String(label || base(path))} /> : <FileLink path={path}>{label}</FileLink>;
}

/** Shows a link or an image of Markdown that names a file of the workspace. */
export const local = (path: string, label: ReactNode, image: boolean) =>
  image && pictures[extension(path)] ? <FilePicture path={path} label={label} /> : <FileLink path={path}>{label}</FileLink>;

/** A file beside the chat. A page runs here only once a person has opened it. */
export function Canvas({ path, onClose }: { path: string; onClose(): void }) {
  const file = useFile(path);
  const kind = extension(path);
  return (
    <aside className="canvas" aria-label={t("Canvas")} onKeyDown={(event) => event.key === "Escape" && onClose()}>
      <header className="bar">
        <h2 className="grow clip">{base(path)}</h2>
        <IconButton icon={Download} label={t("Download")} disabled={!file.data} onClick={() => file.data && save(file.data.blob, base(path))} />
        <IconButton icon={X} label={t("Close")} autoFocus onClick={onClose} />
      </header>
      <div className="sheet">
        <Loaded query={file}>
          {({ picture, text }) => {
            if (picture) return <img className="picture" src={picture} alt={base(path)} />;
            if (text === undefined) return <Empty icon={FileText} title={t("This file cannot be shown here.")} />;
            if (kind === "html" || kind === "htm") return <Frame title={base(path)} html={text} />;
            return kind === "md" ? <Markdown text={text} local={local} /> : <Code text={text.slice(0, 500_000)} language={kind} />;
          }}
        </Loaded>
      </div>
    </aside>
  );
}
