# Run through packaging/release.sh, which sets the CHELA_ variables.
version: 2
project_name: chela

before:
  hooks:
    - sh packaging/prepare.sh {{ .Version }}

builds:
  - main: ./cmd/chela
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]
    env: [CGO_ENABLED=0]
    flags: ['-trimpath={{ envOrDefault "CHELA_TRIMPATH" "true" }}']
    ldflags: ["-s -w -X chela/internal/app.version=v{{ .Version }} -X chela/internal/update.Releases={{ .Env.CHELA_RELEASES }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

# `chela update` and install.sh depend on these names.
archives:
  - name_template: chela_{{ .Version }}_{{ .Os }}_{{ .Arch }}
    format_overrides:
      - { goos: windows, formats: [zip] }
    files:
      - LICENSE
      - README.md
      - docs
      - { src: packaging/made/NOTICES, strip_parent: true }
      - { src: packaging/made/completions/*, dst: completions, strip_parent: true }

checksum:
  name_template: checksums.txt
  extra_files: [{ glob: packaging/made/install.sh }]

release:
  prerelease: auto
  extra_files: [{ glob: packaging/made/install.sh }]

nfpms:
  - formats: [deb]
    file_name_template: chela_{{ .Version }}_{{ .Arch }}
    maintainer: "{{ .Env.CHELA_MAINTAINER }}"
    homepage: "{{ .Env.CHELA_HOMEPAGE }}"
    description: |-
      self-hosted AI agent
      Chela is reached from a terminal, a browser, an editor or a chat app. It
      works with hosted and local models, and runs commands in a kernel sandbox.
    license: Apache-2.0
    section: utils
    dependencies: [ca-certificates]
    recommends: [git, curl, python3, xdg-utils]
    suggests: [chromium, ffmpeg, poppler-utils, tesseract-ocr]
    umask: 0o022
    contents:
      - { src: packaging/made/completions/chela.bash, dst: /usr/share/bash-completion/completions/chela }
      - { src: packaging/made/completions/chela.zsh, dst: /usr/share/zsh/vendor-completions/_chela }
      - { src: packaging/made/completions/chela.fish, dst: /usr/share/fish/vendor_completions.d/chela.fish }
      - { src: packaging/chela.desktop, dst: /usr/share/applications/chela.desktop }
      - { src: web/public/app/icon.svg, dst: /usr/share/icons/hicolor/scalable/apps/chela.svg }
      - { src: packaging/made/copyright, dst: /usr/share/doc/chela/copyright }
      - { src: packaging/made/changelog.gz, dst: /usr/share/doc/chela/changelog.gz }
      - { src: packaging/made/NOTICES, dst: /usr/share/doc/chela/NOTICES }
      - { src: README.md, dst: /usr/share/doc/chela/README.md }
      - { src: docs, dst: /usr/share/doc/chela/docs, type: tree }
    deb:
      lintian_overrides: [statically-linked-binary, no-manual-page]

# GoReleaser would rather make a cask, which macOS quarantines unless it is signed.
brews:
  - description: Self-hosted AI agent
    homepage: "{{ .Env.CHELA_HOMEPAGE }}"
    license: Apache-2.0
    url_template: "{{ .Env.CHELA_RELEASES }}/download/{{ .Tag }}/{{ .ArtifactName }}"
    directory: Formula
    repository: { owner: "{{ dir .Env.CHELA_TAP }}", name: "{{ base .Env.CHELA_TAP }}" }
    skip_upload: "{{ if .Env.CHELA_TAP }}auto{{ else }}true{{ end }}"
    install: |
      bin.install "chela"
      bash_completion.install "completions/chela.bash" => "chela"
      zsh_completion.install "completions/chela.zsh" => "_chela"
      fish_completion.install "completions/chela.fish"
      doc.install "docs", "NOTICES"
    test: assert_match version.to_s, shell_output("#{bin}/chela --version")
    caveats: "`chela service install` keeps it running. After an upgrade, run `chela service restart`."
