"""Clients for the servers that host repositories: pushes, pull requests, issues and webhooks."""
