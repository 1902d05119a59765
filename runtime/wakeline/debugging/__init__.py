"""What happened in a session, and whether a fix works: all from its journal, with no key."""

from wakeline.debugging.request_diffs import Change
from wakeline.debugging.request_diffs import RequestDiff
from wakeline.debugging.request_diffs import diff_bodies
from wakeline.debugging.request_diffs import request_diff
from wakeline.debugging.divergence import Divergence
from wakeline.debugging.whatif import Totals
from wakeline.debugging.whatif import WhatIf
from wakeline.debugging.whatif import what_if
from wakeline.debugging.agent_replay import Rehearsal
from wakeline.debugging.agent_replay import replay_agent
from wakeline.debugging.offline_replay import Replay
from wakeline.debugging.offline_replay import replay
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
