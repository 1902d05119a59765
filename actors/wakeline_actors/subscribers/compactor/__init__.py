"""The compactor: keeps a session inside its window, in the background where it can."""
