package telemetry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"chela/internal/conversation"
	"chela/internal/journal"
)

// ending names a turn by its first message and its end.
type ending struct {
	conversation string
	first, last  int64
}

type object = map[string]any

// attributes takes names, each before its value, and leaves out what is empty.
func attributes(pairs ...any) (all []object) {
	for pair := range slices.Chunk(pairs, 2) {
		kind, value := "stringValue", pair[1]
		switch v := value.(type) {
		case int:
			kind, value = "intValue", fmt.Sprint(v)
		case bool:
			kind = "boolValue"
		case float64:
			kind = "doubleValue"
		}
		if value != "" {
			all = append(all, object{"key": pair[0], "value": object{kind: value}})
		}
	}
	return all
}

// idOf gives the same IDs in every process: the first 16 bytes are a trace's, and the next 8 a span's.
func idOf(conversation string, seq int64) (trace, span string, draw float64) {
	sum := sha256.Sum256(fmt.Append(nil, conversation, "/", seq))
	return hex.EncodeToString(sum[:16]), hex.EncodeToString(sum[16:24]), float64(binary.BigEndian.Uint32(sum[24:])) / (1 << 32)
}

// spans reads a turn back from the journal, so one that outlived a crash or moved between nodes is whole.
// A sub-agent's turn goes under the one that the work began in.
func (r *Reader) spans(ctx context.Context, of ending, share float64) (spans []object, err error) {
	row, err := journal.Get(ctx, r.db, of.conversation)
	trace, root, draw := idOf(of.conversation, of.first)
	var t turn
	var above string
	for after := of.first - 1; err == nil && after < of.last; after += 32 {
		var records []journal.Record
		records, err = journal.Read(ctx, r.db, of.conversation, after, int(min(32, of.last-after)))
		for _, record := range records {
			e, err := conversation.FromRecord(record)
			if err != nil {
				return nil, err
			} else if m := e.Message; m != nil && e.Seq == of.first && m.Part != nil && len(m.Part.Above) > 0 {
				trace, above, draw = idOf(m.Part.Above[0].Conversation, m.Part.Turn)
			} else if e.Start != nil { // what came before was the end of another turn
				spans = nil
			}
			s := t.read(e)
			if draw >= share {
				return nil, nil
			} else if s.operation == "" {
				continue
			}
			span := s.span(row, e)
			_, span["spanId"], _ = idOf(of.conversation, e.Seq)
			if span["traceId"], span["parentSpanId"] = trace, root; e.End != nil {
				span["spanId"], span["parentSpanId"] = root, above
			}
			spans = append(spans, span)
		}
	}
	return spans, err
}

func (s step) span(row journal.Conversation, e conversation.Event) object {
	const internal, client, failed = 1, 3, 2 // OTLP's numbers
	name, kind := s.name, internal
	about := []any{"gen_ai.operation.name", s.operation, "gen_ai.conversation.id", row.ID, "gen_ai.agent.name", row.Agent, "chela.outcome", s.outcome}
	usage := []any{"gen_ai.usage.input_tokens", s.usage.Input, "gen_ai.usage.output_tokens", s.usage.Output, "gen_ai.usage.cache_read.input_tokens", s.usage.CacheRead,
		"gen_ai.usage.cache_creation.input_tokens", s.usage.CacheWrite, "chela.cost_usd", s.usage.Cost}
	switch s.operation {
	case turnStep:
		name, about = row.Agent, slices.Concat(about, usage, []any{"gen_ai.provider.name", "chela", "chela.channel", e.End.To.Channel, "chela.job", e.End.Job != ""})
	case modelStep:
		provider, model, _ := strings.Cut(s.name, "/")
		provider = cmp.Or(map[string]string{"gemini": "gcp.gemini", "mistral": "mistral_ai", "xai": "x_ai", "azure": "azure.ai.openai"}[provider], provider)
		name, kind, about = model, client, slices.Concat(about, usage, []any{"gen_ai.provider.name", provider, "gen_ai.request.model", model})
	case toolStep:
		about = append(about, "gen_ai.tool.name", s.name, "gen_ai.tool.type", "function")
	}
	span := object{"name": s.operation + " " + name, "kind": kind, "startTimeUnixNano": fmt.Sprint(s.start.UnixNano()), "endTimeUnixNano": fmt.Sprint(s.end.UnixNano())}
	if slices.Contains([]string{"failed", "failure", "denied"}, s.outcome) {
		span["status"], about = object{"code": failed}, append(about, "error.type", s.outcome)
	}
	span["attributes"] = attributes(about...)
	return span
}

// export says once that it fails, and once that it works again.
func (r *Reader) export(ctx context.Context, ended []ending) {
	to, _ := r.settings()
	if to.Endpoint == "" {
		return
	}
	var resource []any
	to.resource["service.version"] = cmp.Or(to.resource["service.version"], r.version)
	for key, value := range to.resource {
		resource = append(resource, key, value)
	}
	for batch := range slices.Chunk(ended, 64) {
		var spans []object
		for _, one := range batch {
			some, err := r.spans(ctx, one, to.share)
			if spans = append(spans, some...); err != nil {
				r.metrics.add(dropped, 1, "signal", "trace")
			}
		}
		if len(spans) == 0 {
			continue
		}
		body, _ := json.Marshal(object{"resourceSpans": []object{{"resource": object{"attributes": attributes(resource...)}, // of plain values
			"scopeSpans": []object{{"scope": object{"name": "chela", "version": r.version}, "spans": spans}}}}})
		err := to.send(ctx, body)
		if err != nil {
			r.metrics.add(dropped, float64(len(batch)), "signal", "trace")
		}
		if err != nil && !r.failing {
			slog.Warn("traces cannot be sent, and are dropped until they can", "error", err)
		} else if err == nil && r.failing {
			slog.Info("traces are sent again")
		}
		r.failing = err != nil
	}
}
