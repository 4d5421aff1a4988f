# The same format as `agents` in the fleet file. An entry there with the same name replaces one
# here.

claude-code:
  format: messages
  # These options ignore the repository's settings. That includes CLAUDE.md, so it is passed in.
  run: >-
    claude --print --bare --no-session-persistence --dangerously-skip-permissions
    --model "$LOOPENG_MODEL" --setting-sources "" --add-dir "$LOOPENG_MEMORY"
    --strict-mcp-config --mcp-config ~/.claude/loopeng-mcp.json
    --append-system-prompt-file "$(cat CLAUDE.md AGENTS.md > ~/notes.md 2>&-; echo ~/notes.md)"
  env:
    ANTHROPIC_BASE_URL: $LOOPENG_PROXY
    ANTHROPIC_API_KEY: $LOOPENG_PROXY_TOKEN
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
    DISABLE_AUTOUPDATER: "1"
    IS_SANDBOX: "1" # or it will not skip permissions as root
  files:
    .claude/loopeng-mcp.json: |
      {"mcpServers": {"loopeng": {"type": "http", "url": "$LOOPENG_PROXY/mcp",
        "headers": {"Authorization": "Bearer $LOOPENG_PROXY_TOKEN"}}}}

codex:
  format: responses
  # Its own sandbox cannot start inside ours, and it would then exit 0 without doing anything.
  run: >-
    codex exec --ephemeral --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox
    --color never --model "$LOOPENG_MODEL" -
  files:
    .codex/config.toml: |
      model_provider = "loopeng"
      web_search = "disabled"
      check_for_update_on_startup = false
      analytics.enabled = false
      feedback.enabled = false
      otel.metrics_exporter = "none"
      agents.enabled = false

      [features]
      apps = false
      hooks = false
      plugins = false
      shell_snapshot = false
      unbounded_connection_retries = false
      view_image = false

      [model_providers.loopeng]
      name = "loopeng"
      base_url = "$LOOPENG_PROXY/v1"
      env_key = "LOOPENG_PROXY_TOKEN"
      wire_api = "responses"
      http_headers = { x-loopeng-retry = "true" }

      [mcp_servers.loopeng]
      url = "$LOOPENG_PROXY/mcp"
      bearer_token_env_var = "LOOPENG_PROXY_TOKEN"
      required = true
