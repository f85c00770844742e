//go:build realmodel

package e2e

import (
	"bytes"
	bin "encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/x448/float16"

	"chela/internal/llm/llmtest"
	"chela/internal/llm/local"
)

// TestRealVoice has a question that Piper speaks go through Whisper into a turn, and Whisper read the answer. See docs/voice.md.
func TestRealVoice(t *testing.T) {
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	model := whisperModel(t, filepath.Join(cache, "chela-test"), "openai/whisper-tiny")
	h := newHome(t, func(llmtest.Request) llmtest.Reply {
		return llmtest.Reply{Text: "The **weather** is good today.\n\n```\nsecret code\n```\n\nSee https://example.org/banana"}
	})
	h.needPrograms("ffmpeg", "whisper-cli", "piper")
	bot := h.telegram(1)
	h.more("[voice]\nlanguage = \"en\"\n[voice.hear]\nmodel = %q\n", model)
	h.env = append(h.env, slices.DeleteFunc(os.Environ(), func(v string) bool {
		return !strings.HasPrefix(v, "HF_") && !strings.HasPrefix(v, "SSL_") && !strings.Contains(strings.ToUpper(v), "_PROXY=")
	})...)
	h.expect(h.run("voice", "pull"), "Piper with en_US")
	h.serve()
	h.run("voice", "say", "-o", h.path("question.ogg"), "Hello, what is the weather like today?")
	began := time.Now()
	sayNote(bot, []byte(h.read("question.ogg")))
	reply(bot, 1, "is good today")
	written := time.Since(began)
	bot.Await("the spoken answer", func() bool { return len(bot.Calls("sendVoice")) > 0 })
	t.Logf("text after %v, speech after %v, for %q", written, time.Since(began), h.lastRequest().Last().Text())
	h.expect(strings.ToLower(h.lastRequest().Last().Text()), "what is the weather like")
	h.write("answer.ogg", string(bot.Calls("sendVoice")[0].Data))
	h.expect(strings.ToLower(h.run("voice", "hear", h.path("answer.ogg"))), "is good", "!code", "!banana")
}

// whisperModel returns a file for whisper.cpp, which it makes once from the weights that OpenAI publishes.
func whisperModel(t *testing.T, cache, repo string) string {
	source := filepath.Join(cache, filepath.Base(repo))
	if _, err := os.Stat(source + ".bin"); err == nil {
		return source + ".bin"
	}
	h := &home{T: t, dir: source}
	files := []string{"config.json", "preprocessor_config.json", "vocab.json", "model.safetensors"}
	h.must(os.RemoveAll(source))
	h.must(local.Shelf{Home: cache}.Fetch(t.Context(), source, repo, files, os.Getenv, func(int64, int64) {}))
	var config map[string]any
	var mel struct {
		Filters [][]float32 `json:"mel_filters"`
	}
	var vocabulary map[string]int
	for i, into := range []any{&config, &mel, &vocabulary} {
		h.must(json.Unmarshal([]byte(h.read(files[i])), into))
	}
	out := bytes.NewBufferString("lmgg")
	put := func(numbers ...int) {
		for _, n := range numbers {
			h.must(bin.Write(out, bin.LittleEndian, int32(n)))
		}
	}
	for key := range strings.FieldsSeq("vocab_size max_source_positions d_model encoder_attention_heads encoder_layers max_target_positions d_model decoder_attention_heads decoder_layers num_mel_bins") {
		put(int(config[key].(float64)))
	}
	put(1, len(mel.Filters), len(mel.Filters[0])) // 1 is for half precision
	h.must(bin.Write(out, bin.LittleEndian, slices.Concat(mel.Filters...)))

	// In the vocabulary, the bytes that do not print are numbered from 256.
	var unprintable []byte
	for b := range 256 {
		if b <= ' ' || b >= 0x7f && b <= 0xa0 || b == 0xad {
			unprintable = append(unprintable, byte(b))
		}
	}
	tokens := make([][]byte, len(vocabulary))
	for token, id := range vocabulary {
		for _, r := range token {
			if r > 255 {
				r = rune(unprintable[r-256])
			}
			tokens[id] = append(tokens[id], byte(r))
		}
	}
	put(len(tokens))
	for _, token := range tokens {
		put(len(token))
		out.Write(token)
	}

	weights := []byte(h.read(files[3]))
	start := 8 + bin.LittleEndian.Uint64(weights)
	var index map[string]struct {
		Shape   []int
		Offsets [2]uint64 `json:"data_offsets"`
	}
	h.must(json.Unmarshal(weights[8:start], &index))
	rename := strings.NewReplacer("model.", "", "layers", "blocks", "self_attn_layer_norm", "attn_ln", "encoder_attn_layer_norm", "cross_attn_ln", "self_attn", "attn",
		"encoder_attn", "cross_attn", "q_proj", "query", "k_proj", "key", "v_proj", "value", "out_proj", "out", "fc1", "mlp.0", "fc2", "mlp.2", "final_layer_norm", "mlp_ln",
		"encoder.layer_norm", "encoder.ln_post", "layer_norm", "ln", "embed_positions.weight", "positional_embedding", "embed_tokens", "token_embedding")
	for name, tensor := range index {
		if !strings.HasPrefix(name, "model.") {
			continue
		}
		name, shape, data := rename.Replace(name), tensor.Shape, weights[start+tensor.Offsets[0]:start+tensor.Offsets[1]]
		half := 0
		if len(shape) > 1 && !strings.Contains(name, "positional") {
			half = 1
			for i := range len(data) / 4 {
				bin.LittleEndian.PutUint16(data[2*i:], float16.Fromfloat32(math.Float32frombits(bin.LittleEndian.Uint32(data[4*i:]))).Bits())
			}
			data = data[:len(data)/2]
		} else if strings.Contains(name, "conv") {
			shape = append(shape, 1)
		}
		slices.Reverse(shape)
		put(append([]int{len(shape), len(name), half}, shape...)...)
		fmt.Fprintf(out, "%s%s", name, data)
	}
	h.write("whole", out.String())
	h.must(os.Rename(h.path("whole"), source+".bin"))
	h.must(os.RemoveAll(source))
	return source + ".bin"
}
