"""Wakeline alone, on inputs far from the usual: each at one size and at ten times it."""
