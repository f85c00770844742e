import { ArrowLeft, Globe, Hand, KeyRound } from "lucide-react";
import { type KeyboardEvent, type MouseEvent, useEffect, useRef, useState } from "react";
import { Link, useRoute } from "wouter";
import { api, http, queries, type Schemas } from "../../api";
import { Button, Empty, Field, IconButton, Loaded, Page, reason, toast } from "../../ui/kit";
import { words } from "../../words";
import "./browser.css";

const t = words({
  Browser: ["浏览器", "瀏覽器", "ブラウザー"],
  "Back to the chat": ["返回对话", "返回對話", "チャットに戻る"],
  "No page is open": ["没有打开的网页", "沒有開啟的網頁", "開いているページはありません"],
  "Ask Chela to open a site, and it shows here.": [
    "让 Chela 打开一个网站，它就会显示在这里。",
    "請 Chela 開啟一個網站，它就會顯示在這裡。",
    "Chela にサイトを開くよう頼むと、ここに表示されます。",
  ],
  "Take over": ["接管", "接手", "操作する"],
  "Hand back": ["交还", "交還", "Chela に戻す"],
  "Save this login": ["保存此登录", "儲存此登入", "このログインを保存"],
  "Previous page": ["上一页", "上一頁", "前のページ"],
  "The page in Chela's browser": ["Chela 浏览器中的网页", "Chela 瀏覽器中的網頁", "Chela のブラウザーのページ"],
  "Type into the page": ["在网页中输入", "在網頁中輸入", "ページに入力"],
  "Click a field, then type or paste. What you type is not recorded. Esc leaves this box.": [
    "点击输入框，然后输入或粘贴。输入的内容不会被记录。按 Esc 离开此框。",
    "點一下欄位，然後輸入或貼上。輸入的內容不會被記錄。按 Esc 離開此欄。",
    "入力欄をクリックしてから、入力または貼り付けします。入力内容は記録されません。Esc でこの欄から出ます。",
  ],
  "This is a group's conversation, so no one can sign in here.": [
    "这是群组对话，因此不能在这里登录。",
    "這是群組對話，因此不能在這裡登入。",
    "グループの会話なので、ここではログインできません。",
  ],
  "Your answer": ["你的回答", "你的回答", "回答"],
  OK: ["确定", "確定", "OK"],
});

type Gesture = Schemas["Gesture"];

const namedKeys = /^(Enter|Tab|Backspace|Delete|Home|End|Page|Arrow)/;

export default function Browser() {
  const id = useRoute("/browser/:id")[1]?.id ?? "";
  const view = api.useQuery(
    "get",
    "/api/conversations/{id}/browser",
    { params: { path: { id }, query: { picture: true } } },
    { gcTime: 0, refetchInterval: ({ state }) => (state.data?.held ? 150 : 1000) },
  );
  return (
    <Page title={t("Browser")}>
      <Link href={`/chat/${id}`}>{t("Back to the chat")}</Link>
      <Loaded query={view}>
        {(page) =>
          page.open ? (
            <Live key={id} id={id} page={page} />
          ) : (
            <Empty icon={Globe} title={t("No page is open")}>
              {t("Ask Chela to open a site, and it shows here.")}
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}

function Live({ id, page }: { id: string; page: Schemas["BrowserView"] }) {
  const [picture, setPicture] = useState(page.picture);
  if (page.picture && page.picture !== picture) setPicture(page.picture); // the last one stays while a page loads
  const keys = useRef<HTMLInputElement>(null);
  const screen = useRef<HTMLImageElement>(null);
  const [send] = useState(() => sender(id));
  useEffect(() => () => void send({ kind: "release" }, true), [send]);
  useEffect(() => {
    const image = screen.current;
    if (!page.held || !picture || !image) return;
    const wheel = (event: WheelEvent) => [event.preventDefault(), send({ kind: "scroll", ...place(event, image), by: event.deltaY })];
    image.addEventListener("wheel", wheel, { passive: false }); // React's own cannot keep this page still
    return () => image.removeEventListener("wheel", wheel);
  }, [page.held, picture, send]);

  function click(event: MouseEvent<HTMLImageElement>) {
    if (!page.held) return;
    send({ kind: "click", ...place(event, event.currentTarget) });
    keys.current?.focus({ preventScroll: true });
  }
  function key(event: KeyboardEvent<HTMLInputElement>) {
    if (event.nativeEvent.isComposing) return;
    const all = event.key === "a" && (event.ctrlKey || event.metaKey);
    if (event.key === "Escape") document.getElementById("hand-back")?.focus();
    if (!all && !namedKeys.test(event.key)) return;
    event.preventDefault();
    send({ kind: "key", text: all ? "Control+A" : `${event.shiftKey ? "Shift+" : ""}${event.key}` });
  }
  function typed(box: HTMLInputElement) {
    if (box.value) send({ kind: "text", text: box.value });
    box.value = "";
  }
  return (
    <div className="live">
      <div className="row">
        {page.held && <IconButton icon={ArrowLeft} label={t("Previous page")} onClick={() => send({ kind: "back" })} />}
        <span className="address grow clip mono" title={page.url}>
          {page.url}
        </span>
        {page.held && (
          <Button icon={KeyRound} onClick={async () => (await send({ kind: "save" })) && toast(t("Saved"))}>
            {t("Save this login")}
          </Button>
        )}
        {page.personal && (
          <Button id="hand-back" look="primary" icon={Hand} onClick={() => send({ kind: page.held ? "release" : "take" })}>
            {t(page.held ? "Hand back" : "Take over")}
          </Button>
        )}
      </div>
      {!page.personal && <small>{t("This is a group's conversation, so no one can sign in here.")}</small>}
      {page.held && (
        <Field label={t("Type into the page")} hint={t("Click a field, then type or paste. What you type is not recorded. Esc leaves this box.")}>
          <input
            ref={keys}
            autoComplete="off"
            autoCapitalize="none"
            spellCheck={false}
            onKeyDown={key}
            onInput={(event) => event.nativeEvent.isComposing || typed(event.currentTarget)}
            onCompositionEnd={(event) => typed(event.currentTarget)}
          />
        </Field>
      )}
      {page.dialog && (
        <form
          className="card row"
          onSubmit={(event) => [event.preventDefault(), send({ kind: "accept", text: String(new FormData(event.currentTarget).get("text") ?? "") })]}
        >
          <p className="grow">{page.dialog.message}</p>
          {page.held && page.dialog.kind === "prompt" && <input name="text" aria-label={t("Your answer")} autoComplete="off" />}
          <Button disabled={!page.held} onClick={() => send({ kind: "dismiss" })}>
            {t("Cancel")}
          </Button>
          <Button disabled={!page.held} type="submit">
            {t("OK")}
          </Button>
        </form>
      )}
      {picture && (
        // biome-ignore lint/a11y/useKeyWithClickEvents: the box above takes keys, Tab among them
        <img
          ref={screen}
          className={page.held ? "held" : ""}
          src={`data:image/jpeg;base64,${picture}`}
          alt={t("The page in Chela's browser")}
          onClick={click}
        />
      )}
    </div>
  );
}

/** Where the pointer is, in the picture's own pixels. */
function place({ clientX, clientY }: { clientX: number; clientY: number }, image: HTMLImageElement) {
  const { left, top, width } = image.getBoundingClientRect();
  return { x: ((clientX - left) * image.naturalWidth) / width, y: ((clientY - top) * image.naturalWidth) / width };
}

/** Sends gestures in order, one at a time. Typing and scrolling that pile up meanwhile go as one. */
function sender(id: string) {
  let queue = Promise.resolve(true);
  let waiting: Gesture | undefined;
  return (gesture: Gesture, quietly = false) => {
    if (waiting?.kind === gesture.kind && gesture.kind === "text") waiting.text += gesture.text ?? "";
    else if (waiting?.kind === gesture.kind && gesture.kind === "scroll") waiting.by = (waiting.by ?? 0) + (gesture.by ?? 0);
    else {
      waiting = gesture;
      queue = queue.then(async () => {
        if (waiting === gesture) waiting = undefined;
        try {
          await http.POST("/api/conversations/{id}/browser", { params: { path: { id } }, body: gesture });
          if (gesture.kind === "take") queries.invalidateQueries();
          return true;
        } catch (error) {
          if (!quietly) toast(reason(error), true);
          return false;
        }
      });
    }
    return queue;
  };
}
