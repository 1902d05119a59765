"""The tracer: the shape of each request, and why the cache missed."""
