"""When a context is compacted, where it is cut, and what the model then sees."""
