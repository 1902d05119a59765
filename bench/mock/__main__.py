"""The server. It prints its port, serves until its input closes, and prints what it counted.

Requests are searched and never parsed, so that it stays far ahead of any client.
"""

import asyncio
import dataclasses
import json
import sys

from bench.conversation import TOOL_CALLS_PER_TURN
from bench.mock import paced_replies, replies
from bench.mock.http1 import Http1, Response
from bench.mock.pacer import Pacer
from bench.mock.traffic import Traffic
from bench.workloads import Job


class Provider:
    """Counts each request, and sends the reply that is due at that point of the turn."""

    def __init__(self, job: Job) -> None:
        self.traffic = Traffic()
        self.pacer = Pacer()
        self._pacing = job.pacing

    def respond(self, path: bytes, body: bytes, response: Response) -> None:
        if path != b"/v1/chat/completions":
            response.send_whole(replies.NOT_FOUND)
            return
        is_answer = self.traffic.count(body) >= TOOL_CALLS_PER_TURN
        if self._pacing:
            writes = paced_replies.reply(self._pacing, is_answer)
            self.pacer.play(writes, response, self._pacing.gap)
        else:
            response.send_whole(replies.answer() if is_answer else replies.tool_call())


async def serve(job: Job) -> None:
    provider, loop = Provider(job), asyncio.get_running_loop()
    if job.pacing:
        from bench.mock import tls  # the other workloads do without trustme

        context = tls.new_context(job.ca_file)

    def accept() -> asyncio.Protocol:
        http = Http1(provider.respond)
        return tls.Tls(context, http) if job.pacing else http

    server = await loop.create_server(accept, "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    server.close()
    print(json.dumps([dataclasses.asdict(provider.traffic), provider.pacer.figures()]))


if __name__ == "__main__":
    asyncio.run(serve(Job.from_json(sys.argv[1])))
