"""A change, from its delivery until it is merged or dropped. `domain/change.py` has its states."""
