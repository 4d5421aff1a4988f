"""`loopeng init`: detects a project's commands, and writes a loop from the catalogue with them."""
