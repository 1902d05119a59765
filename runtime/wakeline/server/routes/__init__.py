"""The routes. Each is a call of the public API, with its types on the wire."""
