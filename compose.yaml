# docker compose up -d && docker compose exec chela chela web
services:
  chela:
    build: .
    image: chela
    pull_policy: build # no registry's image of this name is ours
    restart: unless-stopped
    stop_grace_period: 30s
    ports: ["127.0.0.1:7428:7428"]
    volumes: ["home:/data"]
    environment: [TZ]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  home:
