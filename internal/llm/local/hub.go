package local

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/gofrs/flock"
)

// Suggestion is an openly licensed model that calls tools well for its size.
type Suggestion struct {
	// Source is its place on Hugging Face, and Ollama its name there.
	Name, Source, Ollama string
	Size                 int64
	Note                 string
}

// Suggestions returns them, the smallest first.
func Suggestions() []Suggestion {
	return []Suggestion{
		{"qwen3.5-4b", "unsloth/Qwen3.5-4B-GGUF:Q4_K_M", "qwen3.5:4b", 3.4e9, "for 8 GB of memory; sees images"},
		{"qwen3.5-9b", "unsloth/Qwen3.5-9B-GGUF:Q4_K_M", "qwen3.5:9b", 6.6e9, "for 16 GB; sees images"},
		{"gpt-oss-20b", "ggml-org/gpt-oss-20b-GGUF:MXFP4", "gpt-oss:20b", 12.1e9, "for 24 GB; quick without a GPU"},
		{"qwen3.6-35b", "unsloth/Qwen3.6-35B-A3B-GGUF:UD-Q4_K_M", "qwen3.6:35b", 23e9, "for 32 GB; the most able; sees images"},
	}
}

// stallLimit is how long the hub may be silent before a connection counts as dead.
const stallLimit = time.Minute

// hub is one repository on Hugging Face, or on a mirror.
type hub struct{ endpoint, token, repo string }

type hubFile struct {
	Path string
	Size int64
	LFS  struct{ OID string }
}

// Pull downloads source, which is "owner/repo" or "owner/repo:quant", as the model called name.
// It takes up where an earlier one stopped. The model is on the shelf only once every file is checked.
func (s Shelf) Pull(ctx context.Context, name, source string, getenv func(string) string, progress func(done, total int64)) error {
	if !regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*(:[\w.-]+)?$`).MatchString(source) {
		return fmt.Errorf("%s is neither a .gguf file nor a repository, such as owner/repo or owner/repo:Q4_K_M", source)
	}
	repo, quant, _ := strings.Cut(source, ":")
	return s.fetch(ctx, s.folder(name), name, repo, ".", getenv, progress, func(listing []hubFile) ([]hubFile, error) { return pick(listing, quant) })
}

// Fetch is Pull for the named files of one folder of a repository, into a new folder.
func (s Shelf) Fetch(ctx context.Context, folder, repo string, names []string, getenv func(string) string, progress func(done, total int64)) error {
	return s.fetch(ctx, folder, repo, repo, path.Dir(names[0]), getenv, progress, func(listing []hubFile) ([]hubFile, error) {
		if listing = slices.DeleteFunc(listing, func(f hubFile) bool { return !slices.Contains(names, f.Path) }); len(listing) < len(names) {
			return nil, errors.New("lacks one of " + strings.Join(names, ", "))
		}
		return listing, nil
	})
}

func (s Shelf) fetch(ctx context.Context, folder, name, repo, under string, getenv func(string) string, progress func(done, total int64), choose func([]hubFile) ([]hubFile, error)) error {
	h := hub{strings.TrimRight(cmp.Or(getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"), strings.TrimSpace(getenv("HF_TOKEN")), repo}
	var listing []hubFile
	err := h.get(ctx, path.Join("/api/models", repo, "tree/main", under)+"?recursive=true", 0, func(_ bool, body io.Reader) error { return json.NewDecoder(body).Decode(&listing) })
	if err != nil {
		return fmt.Errorf("cannot list %s: %w", repo, err)
	}
	files, err := choose(listing)
	if err != nil {
		return fmt.Errorf("%s %w", repo, err)
	}
	dir := folder + unfinished
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.MkdirAll(filepath.Join(s.Home, "run"), 0o700)); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(s.Home, "run", filepath.Base(dir)+".pull"))
	if free, err := lock.TryLock(); !free {
		return cmp.Or(err, errors.New("another process is downloading "+name))
	}
	defer lock.Close()
	var done, total int64
	for _, f := range files {
		total += f.Size
	}
	// Files of an earlier attempt may since have been renamed, and would make two models of one.
	stale, _ := os.ReadDir(dir)
	for _, entry := range stale {
		if !slices.ContainsFunc(files, func(f hubFile) bool { return path.Base(f.Path) == entry.Name() }) {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
	for _, f := range files {
		if err := h.download(ctx, f, filepath.Join(dir, path.Base(f.Path)), func(n int64) { progress(done+n, total) }); err != nil {
			return fmt.Errorf("cannot download %s: %w. Run the command again to go on", f.Path, err)
		}
		done += f.Size
	}
	return os.Rename(dir, folder)
}

// pick chooses one model's files, and a projector if there is one.
func pick(listing []hubFile, quant string) ([]hubFile, error) {
	models, projectors := map[string][]hubFile{}, map[string][]hubFile{}
	for _, f := range listing {
		name := strings.ToLower(stem(f.Path))
		switch base := path.Base(name); {
		case name == "" || !filepath.IsLocal(path.Base(f.Path)) || strings.Contains(base, "imatrix") || strings.HasPrefix(base, "mtp-"):
		case isProjector(name):
			projectors[name] = append(projectors[name], f)
		default:
			models[name] = append(models[name], f)
		}
	}
	// Of the names that end alike, the shortest is the plain one.
	choose := func(among map[string][]hubFile, quants ...string) []hubFile {
		names := slices.SortedFunc(maps.Keys(among), func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
		for _, q := range quants {
			for _, name := range names {
				if before, ok := strings.CutSuffix(name, q); ok && (q == "" || before == "" || strings.ContainsAny(before[len(before)-1:], "-._/")) {
					return among[name]
				}
			}
		}
		return nil
	}
	quants := []string{"q4_k_m", "q4_k_xl", "mxfp4", "q4_k_s", "q4_0", "q5_k_m", "q6_k", "q8_0"}
	if quant != "" {
		quants = []string{strings.ToLower(cmp.Or(stem(quant), quant))}
	} else if len(models) == 1 {
		quants = []string{""}
	}
	files := choose(models, quants...)
	if len(models) == 0 {
		return nil, errors.New("has no GGUF file; such repositories often have names that end in -GGUF")
	} else if files == nil {
		return nil, fmt.Errorf("needs another ending after a colon; it has %s", strings.Join(slices.Sorted(maps.Keys(models)), ", "))
	} else if parts := part().FindStringSubmatch(files[0].Path); parts != nil && fmt.Sprintf("%05d", len(files)) != parts[2] {
		return nil, errors.New("lacks some parts of this model")
	}
	return append(files, choose(projectors, "f16", "bf16", "q8_0", "")...), nil
}

// download appends to what is on disk, and tries again for as long as that makes progress.
func (h hub) download(ctx context.Context, f hubFile, to string, progress func(int64)) error {
	file, err := os.OpenFile(to, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	sum, have := sha256.New(), int64(0)
	count := writer(func(p []byte) (int, error) {
		have += int64(len(p))
		progress(have)
		return len(p), ctx.Err()
	})
	_, err = io.Copy(io.MultiWriter(sum, count), file)
	for err == nil && have < f.Size {
		_, err = backoff.Retry(ctx, func() (struct{}, error) {
			before := have
			err := h.get(ctx, (&url.URL{Path: "/" + h.repo + "/resolve/main/" + f.Path}).EscapedPath(), have, func(resumed bool, body io.Reader) error {
				if !resumed { // a mirror may send the whole file whatever is asked
					if _, err := io.CopyN(io.Discard, body, have); err != nil {
						return err
					}
				}
				_, err := io.CopyN(io.MultiWriter(file, sum, count), body, f.Size-have)
				return err
			})
			if _, disk := errors.AsType[*os.PathError](err); disk {
				err = backoff.Permanent(err)
			} else if have > before {
				err = nil
			}
			return struct{}{}, err
		}, backoff.WithMaxTries(6))
	}
	if err != nil {
		return err
	}
	if have != f.Size || f.LFS.OID != "" && f.LFS.OID != hex.EncodeToString(sum.Sum(nil)) {
		return errors.Join(errors.New("its checksum is wrong, so it was deleted"), file.Close(), os.Remove(to))
	}
	return file.Sync()
}

type writer func([]byte) (int, error)

func (w writer) Write(p []byte) (int, error) { return w(p) }

// get reads a path from an offset. The token does not follow a redirect to another domain.
func (h hub) get(ctx context.Context, path string, from int64, read func(resumed bool, body io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallLimit, func() { cancel(errors.New("the hub went silent")) })
	defer stall.Stop()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, h.endpoint+path, nil)
	if err != nil {
		return errors.New("HF_ENDPOINT is not an address")
	}
	if req.Header.Set("User-Agent", "chela"); h.token != "" {
		req.Header.Set("Authorization", "Bearer "+h.token)
	}
	if from > 0 {
		req.Header.Set("Range", "bytes="+strconv.FormatInt(from, 10)+"-")
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return errors.Unwrap(err) // without the address, which may be signed
	}
	defer resp.Body.Close()
	switch code := resp.StatusCode; {
	case code == http.StatusUnauthorized || code == http.StatusForbidden || code == http.StatusNotFound:
		return backoff.Permanent(fmt.Errorf("the hub answered %s; check the name, and for a private or gated model accept its terms and set HF_TOKEN", resp.Status))
	case code/100 != 2:
		return errors.New("the hub answered " + resp.Status)
	}
	return read(resp.StatusCode == http.StatusPartialContent, io.TeeReader(resp.Body, writer(func(p []byte) (int, error) {
		stall.Reset(stallLimit)
		return len(p), nil
	})))
}
