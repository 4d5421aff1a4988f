"""The HTTP proxy through which sandboxed commands reach their allowed hosts."""
