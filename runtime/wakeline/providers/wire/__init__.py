"""What the dialects have in common. Nothing here does I/O."""
