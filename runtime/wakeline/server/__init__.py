"""A runtime over HTTP, as an ASGI app for Trio or asyncio. It needs the extra `server`."""

from wakeline.extras import needing

with needing("server"):
    from wakeline.server.app import App, create_app

__all__ = ["App", "create_app"]
