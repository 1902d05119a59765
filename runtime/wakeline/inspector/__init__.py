"""The inspector: a page, and the routes that it reads. It needs the extra `server`."""
