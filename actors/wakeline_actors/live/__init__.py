"""How a session reaches its listeners: durable records, and what is never journalled."""
