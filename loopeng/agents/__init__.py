"""The makers, the checker, and the client that calls models for them."""
