"""Anthropic Messages, as its servers see it."""
