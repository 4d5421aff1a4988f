"""What a person asks for: to decide, to stop something, or to see what needs them."""
