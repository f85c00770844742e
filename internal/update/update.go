// Package update replaces Chela's program with that of a release. Releases are laid out as on GitHub:
// latest/download/checksums.txt, and download/VERSION/FILE.
package update

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/mod/semver"
)

// Releases is the address of this build's releases. The linker sets it in a release.
var Releases string

const maxSums, maxArchive, maxProgram = 1 << 20, 256 << 20, 1 << 30

// Release is one version's archive for one system.
type Release struct {
	Version            string
	address, name, sum string
}

// Find reads the checksums of a version or, given none, of the latest.
func Find(ctx context.Context, releases, version, system, arch string) (Release, error) {
	releases = strings.TrimRight(releases, "/")
	folder := "/latest/download"
	if version != "" {
		if version = "v" + strings.TrimPrefix(version, "v"); !semver.IsValid(version) {
			return Release{}, errors.New("a version looks like v1.2.3")
		}
		folder = "/download/" + version
	}
	sums, err := download(ctx, releases+folder+"/checksums.txt", maxSums)
	if err != nil {
		return Release{}, err
	}
	ending := "_" + system + "_" + arch + ".tar.gz"
	if system == "windows" {
		ending = "_windows_" + arch + ".zip"
	}
	for line := range strings.Lines(string(sums)) {
		sum, name, _ := strings.Cut(strings.TrimSpace(line), "  ")
		found := "v" + strings.TrimSuffix(strings.TrimPrefix(name, "chela_"), ending)
		if semver.IsValid(found) && name == "chela_"+found[1:]+ending && found == cmp.Or(version, found) {
			return Release{found, releases + "/download/" + found + "/" + name, name, sum}, nil
		}
	}
	return Release{}, fmt.Errorf("that release lists no archive for %s on %s", system, arch)
}

// Newer reports whether the release comes after a version. It fails for one that has no place in the order.
func (r Release) Newer(than string) (bool, error) {
	if !semver.IsValid(than) || strings.HasPrefix(than, "v0.0.0-") {
		return false, fmt.Errorf("this build (%s) may be newer than %s; to replace it anyway, add `--to %[2]s`", than, r.Version)
	}
	return semver.Compare(r.Version, than) > 0, nil
}

// program returns the program in the archive, once that has matched its checksum.
func (r Release) program(ctx context.Context) (io.Reader, error) {
	archive, err := download(ctx, r.address, maxArchive)
	if err != nil {
		return nil, err
	} else if fmt.Sprintf("%x", sha256.Sum256(archive)) != r.sum {
		return nil, fmt.Errorf("%s does not match its checksum", r.name)
	}
	if strings.HasSuffix(r.name, ".zip") {
		files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
		if err != nil {
			return nil, err
		}
		return files.Open("chela.exe")
	}
	plain, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	for files := tar.NewReader(plain); ; {
		if file, err := files.Next(); err != nil {
			return nil, fmt.Errorf("%s holds no program: %w", r.name, err)
		} else if file.Name == "chela" {
			return files, nil
		}
	}
}

// secure refuses plain HTTP over a network, where a checksum could be changed along with its file.
func secure(u *url.URL) error {
	if u.Scheme == "https" || u.Scheme == "http" && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()) {
		return nil
	}
	return fmt.Errorf("releases must come from an https:// address, not %s", u.Redacted())
}

func download(ctx context.Context, address string, limit int64) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err == nil {
		err = secure(req.URL)
	}
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept-Encoding", "identity") // or a mirror's .gz may arrive unpacked
	resp, err := (&http.Client{CheckRedirect: func(next *http.Request, before []*http.Request) error {
		if len(before) > 10 {
			return errors.New("too many redirects")
		}
		return secure(next.URL)
	}}).Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", req.URL.Redacted(), resp.Status)
	}
	data, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, limit))
	if err != nil {
		return nil, fmt.Errorf("%s did not arrive whole: %w", req.URL.Redacted(), err)
	}
	return data, nil
}
