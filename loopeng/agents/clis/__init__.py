"""Agent CLIs as makers. They reach their model through a proxy that holds the key and budget."""
