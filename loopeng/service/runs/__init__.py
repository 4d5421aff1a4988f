"""A run, from its claim to its finish. Start at `execute_run` in `execute.py`."""
