# Adds workers for the loops that say `pool: agents`. Paths are relative to the repository's root.
#   docker compose --file docker-compose.yml --file workers/toolchains/agents.compose.yml up --detach
services:
  worker-agents:
    extends: {file: docker-compose.yml, service: worker}
    build:
      context: workers/toolchains
      dockerfile: agents.Dockerfile
      additional_contexts: {loopeng: "service:worker"}
    command: [loopeng, worker, --json, --pool, agents, --slots, "4", --grace, "60"]
