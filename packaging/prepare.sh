#!/bin/sh
# Writes the files that go into the packages of version $1 beside the program.
set -eu
export CGO_ENABLED=0
made=packaging/made
mkdir -p $made/completions

go build -trimpath="${CHELA_TRIMPATH:-true}" -o $made/chela ./cmd/chela
for shell in bash zsh fish; do $made/chela completion $shell >$made/completions/chela.$shell; done
$made/chela completion powershell >$made/completions/chela.ps1

sed "s|@RELEASES@|$CHELA_RELEASES|" packaging/install.sh >$made/install.sh

for system in linux darwin windows; do
    GOOS=$system go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/chela
done >$made/modules
{ echo "Go $(go env GOROOT)"; sort -u $made/modules; } | while read -r name dir; do
    printf '\n==== %s ====\n\n' "$name"
    find "$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) -exec cat {} +
done >$made/NOTICES

cat >$made/copyright <<END
Copyright $(git log -1 --format=%cd --date=format:%Y) the authors of Chela.
It is under the Apache License 2.0: /usr/share/common-licenses/Apache-2.0.
The licences of the libraries in it are in NOTICES, in this folder.
END
printf 'chela (%s) stable; urgency=medium\n\n  * Release %s.\n\n -- %s  %s\n' \
    "$(echo "$1" | sed 's/-/~/')" "$1" "$CHELA_MAINTAINER" "$(git log -1 --format=%cD)" | gzip -9n >$made/changelog.gz
