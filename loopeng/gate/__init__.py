"""Decides whether a candidate may be delivered. No model takes part in it."""
