"""From a Python type to its JSON Schema and its reader, made together so that they agree."""
