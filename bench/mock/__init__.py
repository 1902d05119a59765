"""A Chat Completions server that answers at once, in a process of its own, and counts."""
