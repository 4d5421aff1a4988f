"""What people ask for: to decide on a change, to stop something, or to see what needs them."""
