"""How work comes in: firings, events and items, each ending as a queued run."""
