# Adds workers for the loops that say `pool: c`. Paths are relative to the repository's root.
#   docker compose --file docker-compose.yml --file workers/toolchains/c.compose.yml up --detach
services:
  worker-c:
    extends: {file: docker-compose.yml, service: worker}
    build:
      context: workers/toolchains
      dockerfile: c.Dockerfile
      additional_contexts: {loopeng: "service:worker"}
    command: [loopeng, worker, --json, --pool, c, --slots, "4", --grace, "60"]
