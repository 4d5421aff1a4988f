"""A run from its claim to its outcome. Start at `worker` or `by_hand`, and go on to `conduct`."""
