"""The server. It prints its port, serves until its input closes, and prints what it counted.

Requests are searched and never parsed, so that it stays far ahead of any client.
"""

import asyncio
import dataclasses
import json
import os
import sys
from collections.abc import Callable

from bench.conversation import TOOL_CALLS_PER_TURN, WARM_UP
from bench.mock import paced_replies, replies
from bench.mock.dialects import WRITERS
from bench.mock.http1 import Http1, Http1Response
from bench.mock.pacer import Pacer
from bench.mock.response import Respond, Response
from bench.mock.traffic import Traffic
from bench.workloads import Figures, Job, Pacing


class Provider:
    """Counts each request, and sends the reply that is due at that point of the turn."""

    def __init__(self, job: Job) -> None:
        self.traffic = Traffic()
        self._pacer = Pacer()
        self._pacing = job.pacing
        self._dialect = job.pacing.dialect if job.pacing else "chat"
        self._http2_calls = 0

    def respond(self, path: bytes, body: bytes, response: Response) -> None:
        if path != WRITERS[self._dialect].PATH:
            response.send_not_found()
            return
        is_warm_up = self._pacing is not None and WARM_UP.encode() in body
        traffic = Traffic() if is_warm_up else self.traffic
        is_answer = traffic.count(body, self._dialect) >= TOOL_CALLS_PER_TURN
        if self._pacing is None:
            assert isinstance(response, Http1Response)
            response.send_whole(replies.answer() if is_answer else replies.tool_call())
        elif is_warm_up:
            writes = paced_replies.reply(Pacing(dialect=self._dialect), is_answer)
            response.send(b"".join(events for events, _ in writes), is_last=True)
        else:
            self._http2_calls += not isinstance(response, Http1Response)
            writes = paced_replies.reply(self._pacing, is_answer)
            self._pacer.play(writes, response, self._pacing.gap)

    def figures(self) -> Figures:
        return self._pacer.figures() | {"http2_calls": self._http2_calls}


def _new_acceptor(job: Job, respond: Respond) -> Callable[[], asyncio.Protocol]:
    if job.pacing is None:
        return lambda: Http1(respond)
    from bench.mock import tls  # only the paced mock needs trustme and h2

    context = tls.new_context(job.ca_file, http2=job.pacing.http2)
    return lambda: tls.Tls(context, respond)


async def serve(job: Job) -> None:
    if job.core is not None and (others := os.sched_getaffinity(0) - {job.core}):
        os.sched_setaffinity(0, others)
    provider, loop = Provider(job), asyncio.get_running_loop()
    accept = _new_acceptor(job, provider.respond)
    server = await loop.create_server(accept, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    server.close()
    print(json.dumps([dataclasses.asdict(provider.traffic), provider.figures()]))


if __name__ == "__main__":
    asyncio.run(serve(Job.from_json(sys.argv[1])))
