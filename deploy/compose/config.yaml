history:
  reportRole: dashboards
