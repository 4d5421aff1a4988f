"""The fleet's status and health, and the notices that tell people about them."""
