"""The session actor: a pure core (state, apply, decide) in a thin Trio shell."""
