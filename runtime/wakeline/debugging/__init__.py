"""What happened in a session, and whether a fix works: all from its journal, with no key."""

from wakeline.debugging.agent_replay import AgentReplay, replay_agent
from wakeline.debugging.divergence import Divergence
from wakeline.debugging.request_diffs import BodyChange, RequestDiff, diff_bodies, request_diff
from wakeline.debugging.requests import (
    Fidelity,
    NotExact,
    Rebuilt,
    Replay,
    rebuild_request,
    replay,
    request_body,
)
from wakeline.debugging.whatif import Totals, WhatIf, what_if

__all__ = [
    "AgentReplay",
    "BodyChange",
    "Divergence",
    "Fidelity",
    "NotExact",
    "Rebuilt",
    "Replay",
    "RequestDiff",
    "Totals",
    "WhatIf",
    "diff_bodies",
    "rebuild_request",
    "replay",
    "replay_agent",
    "request_body",
    "request_diff",
    "what_if",
]
