apiVersion: 1
datasources:
  - name: federation-hub
    uid: federation-hub
    type: postgres
    url: $HUB_REPORT_HOST
    user: $HUB_REPORT_USER
    secureJsonData:
      password: $HUB_REPORT_PASSWORD
    jsonData:
      database: $HUB_REPORT_DATABASE
      sslmode: $HUB_REPORT_SSLMODE
