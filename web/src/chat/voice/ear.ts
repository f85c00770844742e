/** In seconds: what is kept from before speech, how much of it counts, the pause that ends it, and the longest. */
const [lead, least, pause, longest] = [0.6, 0.15, 0.7, 60];

interface Listener {
  began(): void;
  ended(frames: Float32Array[]): void;
}

/** Returns a function that takes frames of `span` seconds, and finds speech in them: what stands well above the room's own noise. */
export function detector(span: number, listener: Listener) {
  let frames: Float32Array[] = [];
  const levels: number[] = [];
  let speaking = false;
  let loud = 0;
  let quiet = 0;
  return (frame: Float32Array) => {
    const level = Math.sqrt(frame.reduce((sum, sample) => sum + sample * sample, 0) / frame.length);
    frames.push(frame);
    // Speech has gaps and a fan has none, so the noise is the quietest of the last two seconds.
    if (levels.push(level) * span > 2) levels.shift();
    const voiced = level > Math.max(speaking ? 0.006 : 0.012, 3 * Math.min(...levels));
    quiet = voiced ? 0 : quiet + span;
    loud = voiced ? loud + span : quiet > 0.1 ? 0 : loud;
    if (!speaking && loud >= least) {
      speaking = true;
      listener.began();
    } else if (!speaking) frames = frames.slice(-Math.ceil(lead / span));
    else if (quiet >= pause || frames.length * span >= longest) {
      listener.ended(frames);
      [frames, speaking, loud] = [[], false, 0];
    }
  };
}

/** Listens to the microphone until `signal` aborts. `ended` gets each utterance as WAV. */
export async function listen(signal: AbortSignal, on: { began(): void; ended(wav: Promise<Blob>): void; lost(): void }) {
  const stream = await navigator.mediaDevices.getUserMedia({ audio: { echoCancellation: true, noiseSuppression: true, channelCount: 1 } });
  const context = new AudioContext();
  const close = () => [stream.getTracks().map((track) => track.stop()), context.close()];
  if (signal.aborted) return void close();
  signal.addEventListener("abort", close);
  stream.getTracks()[0]?.addEventListener("ended", on.lost);
  await context.audioWorklet.addModule(new URL("./tap.js", import.meta.url));
  const tap = new AudioWorkletNode(context, "tap");
  const take = detector(1024 / context.sampleRate, { began: on.began, ended: (frames) => on.ended(wav(frames, context.sampleRate)) });
  tap.port.onmessage = ({ data }) => signal.aborted || take(data);
  context.createMediaStreamSource(stream).connect(tap).connect(context.destination);
}

/** Whisper's own format, which the server need not convert. */
async function wav(frames: Float32Array[], rate: number) {
  const offline = new OfflineAudioContext(1, Math.ceil((frames.length * 1024 * 16000) / rate), 16000);
  const buffer = offline.createBuffer(1, frames.length * 1024, rate);
  for (const [i, frame] of frames.entries()) buffer.getChannelData(0).set(frame, i * 1024);
  const source = new AudioBufferSourceNode(offline, { buffer });
  source.connect(offline.destination);
  source.start();
  const samples = Int16Array.from((await offline.startRendering()).getChannelData(0), (sample) => 32767 * Math.max(-1, Math.min(1, sample)));
  const size = samples.byteLength;
  const format = [Uint32Array.of(16), Uint16Array.of(1, 1), Uint32Array.of(16000, 32000), Uint16Array.of(2, 16)];
  return new Blob(["RIFF", Uint32Array.of(36 + size), "WAVEfmt ", ...format, "data", Uint32Array.of(size), samples]);
}
