"""OpenAI Chat Completions, as its servers see it."""
