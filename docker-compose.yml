# A whole installation on one host. It needs a .env: see .env.example and docs/how-to/deploy.md.
name: loopeng

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 20m, max-file: "5"}

x-variables: &variables
  LOOPENG_DATABASE_URL: postgresql://loopeng:${POSTGRES_PASSWORD:?see .env.example}@postgres:5432/loopeng
  LOOPENG_BROKER_URL: redis://:${REDIS_PASSWORD:?see .env.example}@redis:6379/0
  LOOPENG_HOME: /var/lib/loopeng
  LOOPENG_URL: &url ${LOOPENG_URL:-http://localhost:${WEB_PORT:-8787}}
  LOOPENG_CACHE_GB: ${LOOPENG_CACHE_GB:-20}

x-volumes:
  # An anonymous volume, so that every container gets its own.
  - &home /var/lib/loopeng
  # Under /run, which a loop's commands cannot read.
  - &git ./secrets/git:/run/secrets/git:ro

x-loopeng: &loopeng
  <<: *service
  build: {context: ., dockerfile: workers/Dockerfile}
  environment: *variables
  env_file: [{path: secrets/env, required: false}]
  volumes: [*home, *git]
  # Docker's default is noexec, and tests run programs that they write there.
  tmpfs: ["/tmp:mode=1777,exec"]
  read_only: true
  cap_drop: [ALL]
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

# For the services that run a loop's commands. The profile lets a sandbox have its own loopback.
x-sandboxes: &sandboxes
  <<: *loopeng
  security_opt: ["no-new-privileges:true", "seccomp=./workers/seccomp.json"]

x-health: &health
  interval: 10s
  timeout: 5s
  retries: 3
  start_period: 60s

services:
  postgres:
    <<: *service
    image: postgres:17.6-alpine
    # Each loopeng process may hold 15 connections, and the default allows 100.
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: loopeng
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see .env.example}
      POSTGRES_DB: loopeng
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256m
    stop_grace_period: 60s
    healthcheck:
      <<: *health
      # Over TCP, because the temporary server of the first start answers on the Unix socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, loopeng]

  redis:
    <<: *service
    image: redis:8.2.2-alpine
    # Nothing is saved: the queue is in Postgres, and Redis only notifies the workers.
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?see .env.example}", --save, ""]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?see .env.example}
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]

  migrate:
    <<: *loopeng
    command: [sh, -c, "loopeng migrate && exec loopeng apply --tolerant /fleet/fleet.yml"]
    restart: "no"
    volumes: [*home, *git, "${FLEET_FOLDER:-./ops/fleet}:/fleet:ro"]
    depends_on:
      postgres: {condition: service_healthy}

  beat:
    <<: *loopeng
    command: [loopeng, beat, --json]
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "find /var/lib/loopeng/beat.alive -mmin -1 | grep -q ."]

  worker:
    <<: *sandboxes
    command: [loopeng, worker, --json, --slots, "${WORKER_SLOTS:-16}", --grace, "60"]
    # The grace period, plus time to requeue the runs that are still going.
    stop_grace_period: 75s
    scale: ${WORKERS:-1}
    mem_limit: ${WORKER_MEMORY:-4g}
    pids_limit: 4096
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "find /var/lib/loopeng/worker.alive -mmin -1 | grep -q ."]

  web:
    <<: *sandboxes # an approval may run the gate
    command: [loopeng, web, --json, --host, 0.0.0.0, --port, "8787"]
    environment:
      <<: *variables
      LOOPENG_TOKEN: ${LOOPENG_TOKEN:?see .env.example}
      LOOPENG_METRICS_TOKEN: ${LOOPENG_METRICS_TOKEN:-}
    ports: ["${LISTEN_ADDRESS:-127.0.0.1}:${WEB_PORT:-8787}:8787"]
    networks: [default, monitoring]
    healthcheck:
      <<: *health
      # Through a shell, because podman 4 splits a CMD's arguments at each space.
      test:
        - CMD-SHELL
        - python3 -c 'import urllib.request as u; u.build_opener(u.ProxyHandler({})).open("http://127.0.0.1:8787/healthz")'

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    environment:
      LOOPENG_METRICS_TOKEN: ${LOOPENG_METRICS_TOKEN:-}
    # Prometheus reads a token from a file, and not from a variable.
    entrypoint:
      - sh
      - -c
      - echo "$$LOOPENG_METRICS_TOKEN" > /prometheus/metrics-token && exec prometheus "$$@"
      - prometheus
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    volumes:
      - ./ops/prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./ops/prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    cap_drop: [ALL]
    networks: [monitoring]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    <<: *service
    image: grafana/grafana:12.1.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?see .env.example}
      GF_SERVER_ROOT_URL: ${GRAFANA_URL:-http://localhost:${GRAFANA_PORT:-3000}}
      PROMETHEUS_URL: http://prometheus:9090
      # Grafana does not start with a contact point that has no URL.
      LOOPENG_ALERT_WEBHOOK: ${LOOPENG_ALERT_WEBHOOK:-http://alerts.invalid/}
      LOOPENG_URL: *url
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/var/lib/grafana/dashboards:ro
    ports: ["${LISTEN_ADDRESS:-127.0.0.1}:${GRAFANA_PORT:-3000}:3000"]
    cap_drop: [ALL]
    networks: [monitoring]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

networks:
  # Prometheus has no password, so it is kept off the network on which loops run.
  monitoring:

volumes:
  postgres:
  prometheus:
  grafana:
