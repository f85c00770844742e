// Runs beside the audio, and passes on the microphone's sound in frames of 1,024 samples.
registerProcessor(
  "tap",
  class extends AudioWorkletProcessor {
    frame = new Float32Array(1024);
    filled = 0;

    process([[samples = []]]) {
      for (const sample of samples) {
        this.frame[this.filled++] = sample;
        if (this.filled < this.frame.length) continue;
        this.port.postMessage(this.frame);
        this.filled = 0;
      }
      return true;
    }
  },
);
