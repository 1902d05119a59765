"""Models behind HTTP: three dialects on one transport, with servers' differences as data."""

from wakeline.providers.client import HttpModel
from wakeline.providers.dialects import DIALECTS
from wakeline.providers.presets import KEY_VARIABLES
from wakeline.providers.spec import model

__all__ = ["DIALECTS", "KEY_VARIABLES", "HttpModel", "model"]
