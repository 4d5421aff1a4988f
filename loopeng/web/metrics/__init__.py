"""The Prometheus metrics. They come from the database, so every replica gives the same numbers."""
