#!/bin/sh
# Makes a release with GoReleaser, which gets the arguments. docs/install.md lists the variables.
set -eu
cd "$(dirname "$0")/.."

# The remote's web address, with no user, password or SSH port. A remote that is a folder has none.
remote=$(git remote get-url origin 2>/dev/null | sed -E -n 's#(\.git)?/*$##
    s#^https://([^/]*@)?#https://#p
    s#^ssh://([^/]*@)?([^/:]+)(:[0-9]+)?/#https://\2/#p
    s#^[^/:]+@([^/:]+):/?#https://\1/#p')
export CHELA_HOMEPAGE="${CHELA_HOMEPAGE:-$remote}"
export CHELA_RELEASES="${CHELA_RELEASES:-${remote:+$remote/releases}}"
export CHELA_MAINTAINER="${CHELA_MAINTAINER:-$(git log -1 --format='%cn <%ce>')}"
export CHELA_TAP="${CHELA_TAP:-}"
case "$CHELA_RELEASES: $* " in
*[!A-Za-z0-9:/._~%+-]*": $* ") echo "The address of releases has a character that needs %-encoding." >&2; exit 1 ;;
":"*" --snapshot "* | [!:]*) ;;
*) echo "The remote origin has no web address. Set CHELA_RELEASES, or try a build with --snapshot." >&2; exit 1 ;;
esac

mkdir -p packaging/made
sed "${CHELA_TARGETS:+s/targets: .*/targets: [$CHELA_TARGETS]/}" .goreleaser.yaml >packaging/made/goreleaser.yaml
exec goreleaser release --clean --config packaging/made/goreleaser.yaml "$@"
