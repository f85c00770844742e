// Package embed turns texts into vectors: with a small model that the supervised llama-server runs, or through a server.
package embed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"chela/internal/llm/local"
	"chela/internal/textfile"
)

// The files in a Local's folder.
const (
	Embedder = "embed.gguf"
	Reranker = "rerank.gguf"
)

// Local is the models in a folder. Their engines start when they are needed, and a home's processes share them.
// Each request has one text, so that a query never queues behind a batch.
type Local struct {
	Home, Dir string

	loading atomic.Int64 // the Unix time in milliseconds at which the embedder was last waited for
}

// Name tells models apart by their last weights, wherever their folders are. It starts no engine.
func (l *Local) Name() (string, error) {
	path, head, tail := filepath.Join(l.Dir, Embedder), make([]byte, 4), make([]byte, 4096)
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		end, _ := file.Seek(0, io.SeekEnd)
		_, _ = file.ReadAt(head, 0)
		if _, err = file.ReadAt(tail, end-int64(len(tail))); err != nil || !bytes.Equal(head, []byte("GGUF")) {
			err = errors.New(path + " is damaged")
		}
	}
	if err != nil {
		return "", fmt.Errorf("%w; where that file is missing, `chela memory model pull` fetches it", err)
	}
	return fmt.Sprintf("local/%08x", crc32.ChecksumIEEE(tail)), nil
}

// Loading reports whether the embedder is starting, or just was.
func (l *Local) Loading() bool { return time.Now().UnixMilli()-l.loading.Load() < 500 }

func (l *Local) use(ctx context.Context, task local.Task, file string, waiting func(), work func(*Server) error) error {
	return task.Use(ctx, l.Home, filepath.Join(l.Dir, file), waiting, func(url, key string) error {
		s := NewServer(Config{"llama.cpp", url + "/v1", file, key}, nil, func(string, int) error { return nil })
		if s.broken != nil {
			return s.broken
		}
		return work(s)
	})
}

// Embed returns a vector for each text.
func (l *Local) Embed(ctx context.Context, texts []string) (vectors [][]float32, err error) {
	err = l.use(ctx, local.Embed, Embedder, func() { l.loading.Store(time.Now().UnixMilli()) }, func(s *Server) error {
		for _, text := range texts {
			found, err := s.ask(ctx, []string{textfile.Cut(text, mostBytes)}, false)
			if err == nil && len(found[0]) == 0 { // it has a token for nearly every byte
				found, err = s.ask(ctx, []string{textfile.Cut(text, window-32)}, false)
			}
			if err != nil {
				return err
			}
			vectors = append(vectors, found[0])
		}
		return nil
	})
	return vectors, err
}

// Judge returns the log odds that each text answers the query: those of the first ones, if ctx ends
// or it has read for as long as it is told, which does not count the engine's start.
func (l *Local) Judge(ctx context.Context, query string, texts []string, lasting time.Duration) (verdicts []float32, err error) {
	err = l.use(ctx, local.Rerank, Reranker, func() {}, func(s *Server) error {
		for start := time.Now(); len(verdicts) < len(texts) && time.Since(start) < lasting; {
			text := texts[len(verdicts)]
			verdict, err := s.rerank(ctx, textfile.Cut(query, 240), textfile.Cut(text, 640))
			if refused(err) { // as in Embed
				verdict, err = s.rerank(ctx, textfile.Cut(query, 120), textfile.Cut(text, window-152))
			}
			if err != nil {
				return err
			}
			verdicts = append(verdicts, verdict)
		}
		return nil
	})
	return verdicts, err
}

func (s *Server) rerank(ctx context.Context, query, text string) (float32, error) {
	var answer struct {
		Results [1]struct {
			Score float32 `json:"relevance_score"`
		}
	}
	err := s.client.Fetch(ctx, "rerank", struct {
		Query     string   `json:"query"`
		Documents []string `json:"documents"`
	}{query, []string{text}}, &answer)
	return answer.Results[0].Score, err
}
