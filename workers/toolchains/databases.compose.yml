# Adds workers for the loops that say `pool: databases`. Paths are relative to the repository's root.
#   docker compose --file docker-compose.yml --file workers/toolchains/databases.compose.yml up --detach
services:
  worker-databases:
    extends: {file: docker-compose.yml, service: worker}
    build:
      context: workers/toolchains
      dockerfile: databases.Dockerfile
      additional_contexts: {loopeng: "service:worker"}
    command: [loopeng, worker, --json, --pool, databases, --slots, "4", --grace, "60"]
