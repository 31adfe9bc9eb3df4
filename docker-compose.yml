# agenttx on Temporal on PostgreSQL. See docs/operations.md.
#
#   export AGENTTX_TOKEN=$(openssl rand -hex 32)
#   docker compose up --detach --wait
name: agenttx

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-check: &check
  interval: 5s
  timeout: 3s
  start_period: 1m

services:
  agenttx:
    <<: *service
    build: .
    init: true # reaps the processes of MCP tools
    environment:
      AGENTTX_TOKEN: ${AGENTTX_TOKEN:-} # the node refuses to start without it
      TEMPORAL_ADDRESS: temporal:7233
      # AGENTTX_TOOLS_FILE: /etc/agenttx/tools.yaml
    volumes:
      - agenttx:/data
      # - ./tools.yaml:/etc/agenttx/tools.yaml:ro
    ports: ["127.0.0.1:50051:50051"]
    stop_grace_period: 1m # longer than --drain-timeout
    healthcheck:
      <<: *check
      test: [CMD, wget, -qO-, "http://127.0.0.1:50051/healthz"]
    depends_on:
      namespace: {condition: service_completed_successfully}

  postgres:
    <<: *service
    image: postgres:16.15-alpine
    user: postgres
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:-temporal} # its port is not published
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *check
      # Over TCP, which the image's first-time setup does not listen on.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=temporal]

  # Makes Temporal's databases, or brings them up to date.
  schema:
    <<: *service
    image: &admin-tools temporalio/admin-tools:1.32.4
    restart: on-failure:3
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: "5432"
      SQL_USER: temporal
      SQL_PASSWORD: *password
    command:
      - sh
      - -ec
      - |
        prepare() {
          temporal-sql-tool --database "$$1" create-database
          temporal-sql-tool --database "$$1" setup-schema --version 0.0
          temporal-sql-tool --database "$$1" update-schema --schema-dir "/etc/temporal/schema/postgresql/v12/$$2/versioned"
        }
        prepare temporal temporal
        prepare temporal_visibility visibility
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    <<: *service
    image: temporalio/server:1.32.4
    environment:
      DB: postgres12
      POSTGRES_SEEDS: postgres
      DB_PORT: "5432"
      POSTGRES_USER: temporal
      POSTGRES_PWD: *password
      BIND_ON_IP: 0.0.0.0
      TEMPORAL_BROADCAST_ADDRESS: 127.0.0.1 # all its services are in this container
      DYNAMIC_CONFIG_FILE_PATH: /dev/null # every limit keeps its default
      TEMPORAL_VERSION_CHECK_DISABLED: "true" # nothing calls home
      LOG_LEVEL: warn
    ports: ["127.0.0.1:7233:7233"]
    healthcheck:
      <<: *check
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
    depends_on:
      schema: {condition: service_completed_successfully}

  namespace:
    <<: *service
    image: *admin-tools
    restart: on-failure:10
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    command:
      - sh
      - -c
      - temporal operator namespace describe --namespace default || temporal operator namespace create --namespace default --retention 168h
    depends_on:
      temporal: {condition: service_healthy}

  ui:
    <<: *service
    image: temporalio/ui:2.59.0
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_CSRF_COOKIE_INSECURE: "true" # it is served over plain HTTP, on loopback
      TEMPORAL_DISABLE_NEWS_FETCH: "true"
      TEMPORAL_NOTIFY_ON_NEW_VERSION: "false"
    healthcheck:
      <<: *check
      test: [CMD, wget, -qO-, "http://127.0.0.1:8080/healthz"]
    depends_on:
      temporal: {condition: service_healthy}

  # The web UI can start and signal workflows, and does not check Host. Without
  # this, a page on any site could reach it by pointing its own name at 127.0.0.1.
  ui-guard:
    <<: *service
    image: nginxinc/nginx-unprivileged:1.30.6-alpine
    configs: [{source: ui-guard, target: /etc/nginx/conf.d/default.conf}]
    ports: ["127.0.0.1:8233:8233"]
    healthcheck:
      <<: *check
      test: [CMD, wget, -qO-, "http://127.0.0.1:8233/healthz"]
    depends_on:
      ui: {condition: service_healthy, restart: true}

configs:
  ui-guard:
    content: |
      server {
        listen 8233;
        if ($$http_host !~ "^(localhost|127\.0\.0\.1)(:[0-9]+)?$$") { return 403; }
        if ($$http_origin !~ "^(http://(localhost|127\.0\.0\.1)(:[0-9]+)?)?$$") { return 403; }
        location / {
          proxy_pass http://ui:8080;
          proxy_set_header Host $$http_host;
          proxy_read_timeout 5m;
        }
      }

volumes:
  agenttx:
  postgres:
