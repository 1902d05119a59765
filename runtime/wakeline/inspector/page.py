"""Serves the page's own files. They hold nothing of a journal, and so need no token."""

import functools
from pathlib import Path
from typing import Any

from litestar import Request, Response, get

_FOLDER = Path(__file__).with_name("static")
# What `mimetypes` says depends on the machine, and a browser runs no module of another type.
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' blob:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-cache",
}

PATHS = {"/": _FOLDER / "index.html"} | {
    f"/ui/{file.relative_to(_FOLDER).as_posix()}": file
    for file in _FOLDER.rglob("*")
    if file.suffix in _TYPES.keys() - {".html"}
}
_read = functools.cache(Path.read_bytes)


@get(list(PATHS), include_in_schema=False)
async def page(request: Request[Any, Any, Any]) -> Response[bytes]:
    file = PATHS[request.scope["path_template"] or "/"]
    return Response(_read(file), media_type=_TYPES[file.suffix], headers=_HEADERS)
