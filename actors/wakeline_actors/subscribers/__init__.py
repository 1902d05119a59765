"""Actors that read a session's records and write records back."""
