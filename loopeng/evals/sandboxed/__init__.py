"""Scripts that run in the sandbox, with whichever `python3` it has."""
