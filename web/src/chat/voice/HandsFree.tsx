import { Mic, MicOff, VolumeX } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { body, http } from "../../api";
import type { Store } from "../../store";
import { Button, IconButton, Problem, reason, toast } from "../../ui/kit";
import { words } from "../../words";
import { handsFree } from "../drafts";
import { dataURL } from "../files";
import type { View } from "../follow";
import { send } from "../outbox";
import { listen } from "./ear";
import { mouth } from "./mouth";
import "./voice.css";

const t = words({
  "Getting ready…": ["准备中…", "準備中…", "準備中…"],
  Listening: ["正在聆听", "正在聆聽", "どうぞ話してください"],
  "Hearing you…": ["正在听你说…", "正在聽你說…", "聞き取り中…"],
  "Speaking. Talk to interrupt.": ["正在朗读，开口即可打断。", "正在朗讀，開口即可打斷。", "読み上げ中。話すと中断します。"],
  "Stop speaking": ["停止朗读", "停止朗讀", "読み上げを止める"],
  End: ["结束", "結束", "終了"],
  "I need your approval on the screen.": ["请在屏幕上批准。", "請在螢幕上核准。", "画面で承認してください。"],
  "A browser offers the microphone only over HTTPS, or on localhost.": [
    "浏览器只在 HTTPS 或 localhost 下提供麦克风。",
    "瀏覽器只在 HTTPS 或 localhost 下提供麥克風。",
    "マイクは HTTPS か localhost でのみ使えます。",
  ],
  "The microphone cannot be used. Check that there is one, and that this site may use it.": [
    "无法使用麦克风。请确认已连接麦克风，并允许本网站使用。",
    "無法使用麥克風。請確認已連接麥克風，並允許本網站使用。",
    "マイクを使えません。接続と、このサイトへの許可を確認してください。",
  ],
});

const stop = /^(stop|cancel|be quiet|停|停止|停下|别说了|別說了|ストップ|止めて|やめて)[\p{P}\s]*$/iu;

export default function HandsFree({ id, view, busy }: { id: string; view: Store<View>; busy: boolean }) {
  const [ready, setReady] = useState(false);
  const [hearing, setHearing] = useState(false);
  const [playing, setPlaying] = useState(false);
  const [error, setError] = useState<unknown>();
  const now = useRef({ busy, hush() {} });
  now.current.busy = busy;

  useEffect(() => {
    const leaving = new AbortController();
    const { signal } = leaving;
    const failed = (error: unknown) => void (signal.aborted || toast(reason(error), true));
    const end = (error: unknown) => [setError(error), leaving.abort()];
    const lost = () => end(t("The microphone cannot be used. Check that there is one, and that this site may use it."));
    const voice = mouth(view, signal, { playing: setPlaying, failed, approval: t("I need your approval on the screen.") });
    now.current.hush = voice.hush;
    let open = 0;
    let earlier = Promise.resolve();

    // Any sound pauses the answer. Only words end it, so that a cough does not.
    function began() {
      setHearing(++open > 0);
      voice.pause();
    }
    async function understand(wav: Promise<Blob>) {
      const audio = (await dataURL(await wav)).replace(/^data:.*?base64,/, "");
      const { text } = await body(http.POST("/api/voice/hear", { body: { audio } }));
      if (text) voice.hush();
      if (text && !stop.test(text)) send(id, { text, spoken: true });
      else if (text && now.current.busy) send(id, { text: "/stop" });
    }
    function ended(wav: Promise<Blob>) {
      earlier = earlier.then(async () => {
        await understand(wav).catch(failed);
        setHearing(--open > 0);
        if (open === 0) voice.resume();
      });
    }

    if (!navigator.mediaDevices) end(t("A browser offers the microphone only over HTTPS, or on localhost."));
    else
      http
        .POST("/api/voice/prepare")
        .then(() => listen(signal, { began, ended, lost }).then(() => setReady(true), lost))
        .catch(end);
    return () => {
      leaving.abort();
      handsFree.set("");
    };
  }, [id, view]);

  const state = !ready ? "Getting ready…" : hearing ? "Hearing you…" : playing ? "Speaking. Talk to interrupt." : "Listening";
  return (
    <div className={`hands-free row nowrap ${hearing ? "hearing" : ""}`}>
      {error ? <MicOff aria-hidden /> : <Mic aria-hidden />}
      <div className="grow">{error ? <Problem error={error} /> : t(state)}</div>
      {playing && <IconButton icon={VolumeX} label={t("Stop speaking")} onClick={() => now.current.hush()} />}
      <Button onClick={() => handsFree.set("")}>{t("End")}</Button>
    </div>
  );
}
