global:
  scrape_interval: 30s # Grafana's data source states the same, as timeInterval
  external_labels:
    loopeng_url: http://localhost:8787 # where the link in an alert leads

rule_files:
  - /etc/prometheus/rules.yml

scrape_configs:
  - job_name: loopeng
    # With LOOPENG_METRICS_TOKEN, use the next line. Compose writes that file.
    # authorization: {credentials_file: /prometheus/metrics-token}
    dns_sd_configs: # one target for each replica
      - names: [web]
        type: A
        port: 8787
