"""The stored vocabulary."""
