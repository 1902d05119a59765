"""What happened in a session, and whether a fix works: all from its journal, with no key."""

from wakeline.debugging.comparing import Change, RequestDiff, diff_bodies, request_diff
from wakeline.debugging.diverging import Divergence
from wakeline.debugging.estimating import Totals, WhatIf, what_if
from wakeline.debugging.rehearsing import Rehearsal, replay_agent
from wakeline.debugging.replaying import Replay, replay
from wakeline.debugging.requests import Fidelity, NotExact, Rebuilt, rebuild_request, request_body

__all__ = [
    "Change",
    "Divergence",
    "Fidelity",
    "NotExact",
    "Rebuilt",
    "Rehearsal",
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
