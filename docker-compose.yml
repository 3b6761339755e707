# Postgres, the hub and Grafana on one machine, for a manager elsewhere. docs/setup.md lists the variables.
x-hub: &hub
  build: .
  # Whoever can read the kubeconfig.
  user: ${HUB_UID:-1000}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  environment:
    KUBECONFIG: /run/secrets/kubeconfig
    HUB_DATABASE_URL: postgresql://hub@postgres/hub
    # Beside the URL, in which some characters would need encoding.
    PGPASSWORD: ${HUB_DATABASE_PASSWORD:?set HUB_DATABASE_PASSWORD}
  secrets: [kubeconfig]
  volumes:
    - type: bind
      source: ${HUB_CONFIG:-deploy/compose/config.yaml}
      target: /etc/federation-hub/config.yaml
      read_only: true

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: hub
      POSTGRES_DB: hub
      POSTGRES_PASSWORD: ${HUB_DATABASE_PASSWORD:?set HUB_DATABASE_PASSWORD}
      HUB_REPORT_PASSWORD: ${HUB_REPORT_PASSWORD:?set HUB_REPORT_PASSWORD, for the role that Grafana reads with}
    ports:
      - 127.0.0.1:5432:5432
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/compose/dashboards-role.sql:/docker-entrypoint-initdb.d/dashboards-role.sql:ro
    healthcheck:
      # By TCP, which the server that initializes the data does not listen on.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=hub]
      interval: 5s

  install:
    <<: *hub
    command:
      - install
      - --config=/etc/federation-hub/config.yaml
      - --url=https://${HUB_HOST:?set HUB_HOST to where the API server of the manager reaches this machine}:9443

  hub:
    <<: *hub
    command: [serve, --config=/etc/federation-hub/config.yaml]
    restart: unless-stopped
    ports:
      - 9443:9443
      - 127.0.0.1:8080:8080
    depends_on:
      postgres: {condition: service_healthy}
      install: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/readyz')"]
      interval: 10s

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${HUB_GRAFANA_PASSWORD:?set HUB_GRAFANA_PASSWORD, for the user admin}
      HUB_DASHBOARDS: /etc/federation-hub/dashboards
      HUB_REPORT_HOST: postgres:5432
      HUB_REPORT_DATABASE: hub
      HUB_REPORT_SSLMODE: disable
      HUB_REPORT_USER: dashboards
      HUB_REPORT_PASSWORD: ${HUB_REPORT_PASSWORD}
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - grafana:/var/lib/grafana
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/federation-hub/dashboards:ro
    depends_on:
      postgres: {condition: service_healthy}

secrets:
  kubeconfig:
    file: ${HUB_KUBECONFIG:?set HUB_KUBECONFIG to the kubeconfig of the manager}

volumes:
  postgres:
  grafana:
