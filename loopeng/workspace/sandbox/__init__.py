"""The sandboxes. Every command of a loop runs in one, through `Session`."""
