"""OpenAI Chat Completions, which most other servers speak too."""
