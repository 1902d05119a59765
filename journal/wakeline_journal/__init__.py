"""What is stored: records, their codec, the Journal protocol and its backends."""

RELEASE = "0.2.0"
