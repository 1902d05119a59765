"""What the actors need from a tool, and what stands between a call and its result."""
