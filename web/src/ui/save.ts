import { request } from "../api";

/** Has the browser download something. */
export function save(blob: Blob, name: string) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** Saves what a route of the API sends, under the name that it gives. */
export async function download(path: string) {
  const response = await request(path);
  save(await response.blob(), /filename="?([\w.-]+)/.exec(response.headers.get("Content-Disposition") ?? "")?.[1] ?? "chela.zip");
}
