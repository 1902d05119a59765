"""OpenAI Responses, with nothing stored on the server."""
