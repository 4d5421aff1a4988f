"""The four phases of a run: plan, execute, verify, reflect."""
