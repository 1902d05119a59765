"""Looking after a journal: taking sessions out, bringing them in, and checking them."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wakeline.keeping.export_writer import export
    from wakeline.keeping.file_import import import_file
    from wakeline.keeping.retention import matching
    from wakeline.keeping.verification import Verification, salvage, verify

__all__ = ["Verification", "export", "import_file", "matching", "salvage", "verify"]

# Every command uses `lines`, and few need the rest, so that is imported on first need.
_HOMES = {
    "Verification": "verification",
    "export": "export_writer",
    "import_file": "file_import",
    "matching": "retention",
    "salvage": "verification",
    "verify": "verification",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
