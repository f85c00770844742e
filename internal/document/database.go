package document

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"modernc.org/sqlite"
	"modernc.org/sqlite/vfs"

	"chela/internal/textfile"
)

const (
	queryTime         = 20 * time.Second
	maxRows, maxValue = 200, 2000
	maxCopy           = 1 << 30
)

// Query runs SQL on a SQLite file under root, and returns up to room bytes of rows. SQLite is never told where the file is,
// so it can neither lock it nor write beside it.
func Query(ctx context.Context, root *os.Root, name, query string, room int) (string, error) {
	file, before, err := textfile.Open(root, name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if head, _ := io.ReadAll(io.NewSectionReader(file, 0, 16)); string(head) != "SQLite format 3\x00" {
		return "", errors.New("it is not a SQLite database, or it is empty or encrypted")
	}
	// Changes may be waiting in a log. SQLite must write to apply them, so it gets copies.
	var copied string
	for _, end := range []string{"-wal", "-journal"} {
		if info, err := root.Lstat(name + end); err != nil || !info.Mode().IsRegular() || info.Size() == 0 || copied != "" {
			continue
		}
		dir, err := os.MkdirTemp("", "chela-query-")
		if err != nil {
			return "", err
		}
		defer os.RemoveAll(dir)
		copied = filepath.Join(dir, "db")
		if err := cmp.Or(copyFile(root, name, copied), copyFile(root, name+end, copied+end)); err != nil {
			return "", err
		}
	}
	changed := func() bool { now, err := file.Stat(); return err != nil || !now.ModTime().Equal(before.ModTime()) }
	torn := changed()
	limited, cancel := context.WithTimeoutCause(ctx, queryTime, fmt.Errorf("the query took more than %s; narrow it", queryTime))
	defer cancel()
	text, err := apart(limited, queryKind, file, copied, query, fmt.Sprint(room))
	if torn || copied == "" && changed() {
		return "", errors.New("another program changed it while it was being read; try again")
	}
	return text, cmp.Or(context.Cause(limited), err)
}

func copyFile(root *os.Root, name, to string) error {
	from, info, err := textfile.Open(root, name)
	if err != nil {
		return err
	}
	defer from.Close()
	if info.Size() > maxCopy {
		return errors.New("it is in use and larger than 1 GiB; query it with python")
	}
	f, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, io.LimitReader(from, maxCopy))
	return cmp.Or(err, f.Close())
}

// onlyFile is a file system in which every name is one open file.
type onlyFile struct{ *os.File }

func (f onlyFile) Open(string) (fs.File, error) { return f, nil }
func (onlyFile) Close() error                   { return nil }

func connect(ctx context.Context, file *os.File, copied string) (*sql.DB, *sql.Conn, error) {
	source := "file:" + (&url.URL{Path: filepath.ToSlash(copied)}).EscapedPath() + "?mode=rw"
	if copied == "" {
		name, _, err := vfs.New(onlyFile{file})
		if source = "file:db?immutable=1&vfs=" + name; err != nil {
			return nil, nil, err
		}
	}
	db, err := sql.Open("sqlite", source+"&_pragma=query_only(1)&_pragma=trusted_schema(0)&_pragma=temp_store(memory)")
	if err != nil {
		return nil, nil, err
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, nil, cmp.Or(err, db.Close())
	}
	return db, conn, conn.Raw(func(raw any) error {
		return raw.(sqlite.AuthorizerRegisterer).RegisterAuthorizer(func(action sqlite.AuthorizerActionCode, name, value, _, _ string) sqlite.AuthorizerReturnCode {
			looks := slices.ContainsFunc([]string{"info", "_list", "_check"}, func(end string) bool { return strings.HasSuffix(strings.ToLower(name), end) })
			if action == sqlite.AuthAttach || action == sqlite.AuthPragma && value != "" && !looks { // VACUUM INTO attaches too
				return sqlite.AuthorizerDeny
			}
			return sqlite.AuthorizerOK
		})
	})
}

// answer gives the columns' names and then each row, as lines of JSON, so that NULL, text and numbers can be told apart.
func answer(ctx context.Context, file *os.File, copied, query string, room int) (string, error) {
	db, conn, err := connect(ctx, file, copied)
	if err != nil {
		return "", err
	}
	defer db.Close()
	defer conn.Close()
	rows, err := conn.QueryContext(ctx, query)
	if err != nil {
		return "", err
	}
	types, err := rows.ColumnTypes()
	if err != nil {
		return "", cmp.Or(err, rows.Close())
	}
	values, into, aliases := make([]any, len(types)), make([]any, len(types)), make([]string, len(types))
	for i, column := range types {
		values[i], into[i], aliases[i] = column.Name(), &values[i], fmt.Sprint("c", i)
	}
	// The driver rewrites what columns of these types hold. An expression has no type.
	if slices.ContainsFunc(types, func(c *sql.ColumnType) bool {
		return slices.Contains([]string{"DATE", "DATETIME", "TIMESTAMP"}, c.DatabaseTypeName())
	}) {
		rows.Close()
		if rows, err = conn.QueryContext(ctx, fmt.Sprintf("WITH chela(%s) AS (%s\n) SELECT +%s FROM chela", strings.Join(aliases, ","), strings.TrimRight(query, "; \t\r\n"), strings.Join(aliases, ",+"))); err != nil {
			return "", fmt.Errorf("give one statement, with nothing after it: %w", err)
		}
	}
	defer rows.Close()
	var out strings.Builder
	lines := json.NewEncoder(&out)
	lines.SetEscapeHTML(false)
	n := 0
	for err = lines.Encode(values); err == nil && rows.Next(); n++ {
		if n == maxRows || out.Len() > room {
			return fmt.Sprintf("%s[These are the first %d rows. There are more: narrow the query, or use LIMIT and OFFSET.]", &out, n), nil
		} else if err := rows.Scan(into...); err != nil {
			return "", err
		}
		for i, value := range values {
			if blob, ok := value.([]byte); ok {
				values[i] = fmt.Sprintf("[a blob of %d bytes]", len(blob))
			} else if text, _ := value.(string); len(text) > maxValue {
				values[i] = fmt.Sprintf("%s[cut; it has %d bytes]", strings.ToValidUTF8(text[:maxValue], ""), len(text))
			} else if x, _ := value.(float64); math.IsInf(x, 0) {
				values[i] = fmt.Sprint(x)
			}
		}
		err = lines.Encode(values)
	}
	return fmt.Sprintf("%s[Rows: %d]", &out, n), cmp.Or(err, rows.Err())
}
