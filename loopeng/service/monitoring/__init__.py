"""How the fleet is doing, and telling people when that changes."""
