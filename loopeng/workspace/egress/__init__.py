"""The HTTP proxy through which sandboxed commands reach the hosts that are listed for them."""
