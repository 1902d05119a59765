"""What happened in a session, and whether a fix works: all from its journal, with no key."""

from wakeline.debugging.comparing import Change, RequestDiff, diff_bodies, request_diff
from wakeline.debugging.replaying import Replay, replay
from wakeline.debugging.requests import Fidelity, NotExact, Rebuilt, rebuild_request, request_body

__all__ = [
    "Change",
    "Fidelity",
    "NotExact",
    "Rebuilt",
    "Replay",
    "RequestDiff",
    "diff_bodies",
    "rebuild_request",
    "replay",
    "request_body",
    "request_diff",
]
