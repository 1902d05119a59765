"""Parts for testing agents, and journals, with no key and no network."""

from wakeline.testing.model import ScriptedModel
from wakeline.testing.prompt import Prompt, PromptMessage, ScriptedCall, call
from wakeline.testing.regression import assert_replays
from wakeline.testing.script import Failure, Reply, Script
from wakeline.testing.server import LoopbackProvider, open_provider, serve_provider
from wakeline.testing.strict.errors import Refusal
from wakeline.testing.strict.provider import Received, StrictProvider

__all__ = [
    "Failure",
    "LoopbackProvider",
    "Prompt",
    "PromptMessage",
    "Received",
    "Refusal",
    "Reply",
    "Script",
    "ScriptedCall",
    "ScriptedModel",
    "StrictProvider",
    "assert_replays",
    "call",
    "open_provider",
    "serve_provider",
]
