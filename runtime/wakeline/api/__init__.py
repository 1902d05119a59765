"""The objects that users hold: agents, runtimes, sessions and results."""
