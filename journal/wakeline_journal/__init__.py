"""What is stored: records, their codec, the Journal protocol and its backends."""
