"""Looking after a journal: taking sessions out of it, and checking it."""

from wakeline.keeping.exporting import export
from wakeline.keeping.verifying import Verification, verify

__all__ = ["Verification", "export", "verify"]
