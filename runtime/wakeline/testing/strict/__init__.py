"""A provider that holds requests to the vendors' rules. It shares no code with the dialects."""
