"""100 clients send and listen while the server is killed again and again."""

import contextlib

import attrs
import httpx2
import msgspec
import trio

import wakeline
from tests.runtime.server.host import client, open_served, read_until

CLIENTS, KILLS = 100, 5
STUCK = 10
"""Clients whose tool never returns in the life that their message is for."""
MESSAGES = KILLS + 1
"""One for each life of the server."""


@attrs.define
class Life:
    """Of one server. It is killed once half of the clients have had a 202 from it.

    By then it may have answered them all, so the kill also waits for the stuck tools to start.
    """

    url: str
    number: int
    accepted: int = 0
    stuck: set = attrs.field(factory=set)
    may_end: trio.Event = attrs.field(factory=trio.Event)

    def check(self):
        if self.accepted >= CLIENTS // 2 and len(self.stuck) == STUCK:
            self.may_end.set()


@attrs.define
class Client:
    """Sends a message again only if it got no 202."""

    session: str
    verb: str
    accepted: list = attrs.field(factory=list)
    heard: list = attrs.field(factory=list)

    async def live(self, life):
        async with client(life.url) as http, trio.open_nursery() as nursery:
            nursery.start_soon(self._listen, http, life)
            with contextlib.suppress(httpx2.TransportError):
                while len(self.accepted) <= life.number:
                    await self._send(http, f"{self.verb} {len(self.accepted)}")
                life.accepted += 1
                life.check()

    async def _send(self, http, text):
        path = f"/v1/sessions/{self.session}/messages"
        assert (await http.post(path, json={"text": text, "id": text})).status_code == 202
        self.accepted.append(text)

    async def _listen(self, http, life):
        headers = {"Last-Event-ID": str(self.heard[-1].id)} if self.heard else {}
        path = f"/v1/sessions/{self.session}/events"
        with contextlib.suppress(httpx2.TransportError):
            async with http.stream("GET", path, headers=headers) as response:
                assert response.status_code == 200
                await read_until(response, lambda event: self._hear(event, life))

    def _hear(self, event, life):
        self.heard += [event] if event.id else []
        is_in_last_run = event.kind == "tool_started" and self._runs_heard() == life.number
        if self.verb == "stare" and is_in_last_run:
            life.stuck.add(self.session)
            life.check()
        return event.kind == "run_ended" and self._runs_heard() == MESSAGES

    def _runs_heard(self):
        return [event.kind for event in self.heard].count("run_ended")


async def test_every_accepted_message_is_answered_once_and_every_stream_is_the_journal(tmp_path):
    clients = [Client(f"s{n}", "stare" if n < STUCK else "look") for n in range(CLIENTS)]
    for number in range(MESSAGES):
        environment = {"LIFE": str(number)} if number < KILLS else {}
        async with open_served(tmp_path, **environment) as served, trio.open_nursery() as nursery:
            life = Life(served.url, number)
            for each in clients:
                nursery.start_soon(each.live, life)
            if number < KILLS:
                await life.may_end.wait()
                served.process.kill()
        if number < KILLS:
            async with wakeline.open_runtime(journal=tmp_path / "journal.db") as reader:
                running = await reader.sessions(status="running", limit=CLIENTS)
            assert life.stuck <= {info.id for info in running}

    async with wakeline.open_runtime(journal=tmp_path / "journal.db", readonly=True) as reader:
        for each in clients:
            session = reader.session(each.session)
            said = [message.text for message in await session.messages()]
            turns = [
                [f"{each.verb} {n}", "Let me look.", "seen", f"{n}: seen"] for n in range(MESSAGES)
            ]
            assert said == [text for turn in turns for text in turn]
            records = await session.records()
            while records[-1].kind in ("rent", "shape"):  # caught up after the client had left
                records.pop()
            assert each.heard == [
                (record.seq, record.kind, msgspec.json.decode(msgspec.json.encode(record)))
                for record in records
            ]
