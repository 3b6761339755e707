apiVersion: 1
providers:
  - name: federation-hub
    folder: federation-hub
    options:
      path: $HUB_DASHBOARDS
