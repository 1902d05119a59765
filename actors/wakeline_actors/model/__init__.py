"""What the actors need from a model, and how a conversation becomes a request."""
