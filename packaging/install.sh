#!/bin/sh
# Installs Chela on Linux or macOS, after checking its checksum.
#   CHELA_VERSION   such as v1.2.3; the latest by default
#   CHELA_BIN       the folder; ~/.local/bin by default, or /usr/local/bin for root
#   CHELA_RELEASES  the address of the releases
set -eu

fail() {
    echo "Chela was not installed: $*" >&2
    exit 1
}

fetch() { curl -fsSL --proto-redir "$redirects" -o "$work/$2" "$releases/$1/$2" || fail "$releases/$1/$2 could not be downloaded"; }

# All is in a function, so that a script that arrives in part does nothing.
main() {
    releases=${CHELA_RELEASES:-@RELEASES@}
    releases=${releases%/} redirects='=https'
    case $releases in
    https://*) ;;
    http://127.0.0.1:*) redirects='=http,https' ;;
    *) fail "set CHELA_RELEASES to the https:// address of the releases" ;;
    esac
    case $(uname -s) in Linux) system=linux ;; Darwin) system=darwin ;; *) fail "this script is for Linux and macOS" ;; esac
    case $(uname -m) in x86_64 | amd64) arch=amd64 ;; aarch64 | arm64) arch=arm64 ;; *) fail "there is no release for $(uname -m)" ;; esac
    command -v curl >/dev/null || fail "this script needs curl"
    if [ "$(id -u)" = 0 ]; then bin=${CHELA_BIN:-/usr/local/bin}; else bin=${CHELA_BIN:-$HOME/.local/bin}; fi
    [ ! -L "$bin/chela" ] || fail "$bin/chela is a link, perhaps a package manager's; update it there, or set CHELA_BIN"
    # Beside its place, so that the last step is a rename.
    { mkdir -p "$bin" && work=$(mktemp -d "$bin/.chela-install.XXXXXX"); } || fail "set CHELA_BIN to a folder that you can write in"
    trap 'rm -rf "$work"' EXIT
    trap 'exit 1' HUP INT TERM

    folder=${CHELA_VERSION:+download/v${CHELA_VERSION#v}}
    fetch "${folder:-latest/download}" checksums.txt
    line=$(grep -E "^[0-9a-f]{64}  chela_[0-9A-Za-z.+-]+_${system}_$arch\.tar\.gz$" "$work/checksums.txt") || fail "that release has no archive for $system on $arch"
    name=${line##* }
    version=v$(echo "$name" | cut -d _ -f 2)
    fetch "download/$version" "$name"
    sum=$(sha256sum <"$work/$name" 2>/dev/null || shasum -a 256 <"$work/$name") || fail "this script needs sha256sum or shasum"
    [ "${sum%% *}" = "${line%% *}" ] || fail "$name does not match its checksum"
    tar -xzof "$work/$name" -C "$work" chela
    chmod 755 "$work/chela"
    "$work/chela" --version >/dev/null || fail "the program does not run here"
    [ ! -e "$bin/chela" ] || echo "A daemon that is running keeps the old version until you restart it."
    mv -f "$work/chela" "$bin/chela"

    echo "Installed Chela $version in $bin. Run \`chela\` to chat here, or \`chela open\` for the app."
    case :$PATH: in *:"$bin":*) ;; *) echo "First put it on your PATH, in your shell's profile too: export PATH=\"$bin:\$PATH\"" ;; esac
}

main
