"""OpenAI's Chat Completions, with an agent in the place of the model."""
