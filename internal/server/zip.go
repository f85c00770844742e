package server

import (
	"context"
	"io"
	"log/slog"
	"mime"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
)

// Zip registers the download of an archive that is written as it is sent. prepare names it, or refuses as a Route's handler does.
func Zip[In any](api huma.API, path, id, summary string, prepare func(context.Context, *In) (name string, write func(io.Writer) error, err error)) {
	Register(api, huma.Operation{Method: http.MethodGet, Path: path, OperationID: id, Summary: summary,
		Responses: map[string]*huma.Response{"200": {Description: "The archive", Content: map[string]*huma.MediaType{"application/zip": {}}}},
	}, func(ctx context.Context, in *In) (*huma.StreamResponse, error) {
		name, write, err := prepare(ctx, in)
		if err != nil {
			return nil, answerFor(ctx, err)
		}
		return &huma.StreamResponse{Body: func(exchange huma.Context) {
			exchange.SetHeader("Content-Type", "application/zip")
			exchange.SetHeader("Cache-Control", "no-store")
			exchange.SetHeader("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
			if err := write(exchange.BodyWriter()); err != nil {
				if ctx.Err() == nil {
					slog.Error("a download broke off", "name", name, "error", err)
				}
				panic(http.ErrAbortHandler) // so that no client takes a part for the whole
			}
		}}, nil
	})
}
