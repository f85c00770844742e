# Three nodes on one PostgreSQL and one home, at ports 7428 to 7430. See docs/install.md.
name: chela-nodes
services:
  chela:
    extends: { file: ../compose.yaml, service: chela }
    deploy: { replicas: 3 }
    ports: !override ["127.0.0.1:7428-7430:7428"]
    environment:
      CHELA_NODE: auto
      STORE_URL: postgres://chela:${POSTGRES_PASSWORD:?set it to a long run of letters and digits}@postgres/chela
    depends_on:
      postgres: { condition: service_healthy }
      settings: { condition: service_completed_successfully }

  # Points a new home at the store.
  settings:
    image: postgres:17
    user: root
    volumes: ["home:/data"]
    entrypoint: [sh, -ec]
    command:
      - |
        test -e /data/chela.toml && exit
        printf '[store]\nurl = "$${STORE_URL}"\n' >/data/chela.toml
        chown -R 1000:1000 /data && chmod -R go= /data

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment: { POSTGRES_USER: chela, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD}" }
    volumes: ["store:/var/lib/postgresql/data"]
    healthcheck: { test: [CMD, pg_isready, -h, 127.0.0.1, -U, chela], interval: 2s, retries: 30 }

volumes:
  home:
  store:
