"""Owns the actors, restarts them, and holds the circuit breakers."""
