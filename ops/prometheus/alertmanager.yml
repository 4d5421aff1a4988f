# Generated from ops/monitoring by `make monitoring`.
route:
  receiver: loopeng
  group_by:
    - owner
    - repo
    - host
    - provider
    - rollout
  group_wait: 30s
  group_interval: 30s
  repeat_interval: 24h
  routes:
    - matchers:
        - severity="page"
      receiver: loopeng
      group_by:
        - alertname
      group_wait: 10s
      group_interval: 5m
      repeat_interval: 4h
    - matchers:
        - pool=~".+"
      receiver: loopeng
      group_by:
        - alertname
        - pool
      group_wait: 30s
      group_interval: 30s
      repeat_interval: 24h
receivers:
  - name: loopeng
    webhook_configs:
      - url: http://alerts.example/loopeng
        send_resolved: true
