"""Where requests go, and how they get there."""
