# A Postgres for a hub that runs on this machine:
#   HUB_DATABASE_PASSWORD=... docker compose up --detach
#   export HUB_DATABASE_URL=postgresql://hub:...@127.0.0.1:5432/hub
services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: hub
      POSTGRES_DB: hub
      POSTGRES_PASSWORD: ${HUB_DATABASE_PASSWORD:?set HUB_DATABASE_PASSWORD}
    ports:
      - 127.0.0.1:5432:5432
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --username=hub]
      interval: 5s

volumes:
  postgres:
