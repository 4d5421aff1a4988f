apiVersion: 1

prune: true # otherwise a changed LOOPENG_URL would leave the old one behind

datasources:
  - name: loopeng
    uid: loopeng
    type: prometheus
    access: proxy
    url: $PROMETHEUS_URL
    jsonData:
      timeInterval: 30s # Prometheus's scrape_interval
      manageAlerts: false # Prometheus holds the same rules, and Grafana would list each twice

  # Never queried. A dashboard cannot read the environment, but it can read a data source's name,
  # and that is how its links find loopeng's pages.
  - name: $LOOPENG_URL
    type: grafana-testdata-datasource
    access: proxy
