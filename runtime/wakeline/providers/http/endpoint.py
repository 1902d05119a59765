"""Where a model's requests go, and what goes with each of them."""

import posixpath
from collections.abc import Mapping

import attrs

from wakeline.providers.http.url import Url


@attrs.frozen(eq=False, repr=False)
class Endpoint:
    url: Url
    headers: Mapping[str, str]

    def locate(self, path: str) -> str:
        """The request target for a path below the base URL, or beside it with `/..`."""
        return posixpath.normpath(self.url.path + path) + (self.url.query and f"?{self.url.query}")
