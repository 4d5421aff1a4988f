"""The jobs that every worker runs in the background."""
