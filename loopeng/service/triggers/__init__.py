"""Queues runs: on a schedule, for an event, or for the items that a run has listed."""
