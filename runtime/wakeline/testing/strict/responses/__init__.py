"""OpenAI Responses, as its servers see it."""
