"""A provider in a process of its own. It answers at once or at a pace, and counts its traffic."""
