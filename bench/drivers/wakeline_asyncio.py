"""The same program as under Trio, run under asyncio and so through the bridge."""

from bench.drivers.loops import Asyncio
from bench.drivers.wakeline_trio import open_sessions

LOOP = Asyncio()

__all__ = ["LOOP", "open_sessions"]
