FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH VERSION
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X chela/internal/app.version=$VERSION" -o /chela ./cmd/chela

FROM debian:trixie-slim
# Commands cannot install system packages, so name any more here, such as "chromium ffmpeg nodejs npm".
ARG PACKAGES
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git jq procps python3 python3-venv ripgrep tini unzip $PACKAGES \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 chela \
    && install -d -o chela -g chela -m 700 /data
COPY --from=build /chela /usr/local/bin/chela
USER 1000:1000
WORKDIR /home/chela
ENV CHELA_HOME=/data CHELA_LISTEN=0.0.0.0:7428 LANG=C.UTF-8
VOLUME /data
EXPOSE 7428
HEALTHCHECK --interval=15s --timeout=5s --start-period=1m CMD ["curl", "-fsS", "--noproxy", "*", "-o", "/dev/null", "http://127.0.0.1:7428/healthz"]
ENTRYPOINT ["tini", "--", "chela"]
CMD ["serve"]
