"""Durable LLM agents: each session is an actor over an append-only journal."""
