"""200 clients send and listen while the server is killed again and again."""

import contextlib

import attrs
import httpx2
import msgspec
import trio

import wakeline
from tests.server.hosting import client, open_served, read_until

CLIENTS, KILLS = 200, 5
MESSAGES = KILLS + 1
"""One for each life of the server."""


@attrs.define
class Life:
    """Of one server. It is killed once half of the clients have had a 202 from it."""

    url: str
    accepted: int = 0
    half_done: trio.Event = attrs.field(factory=trio.Event)


@attrs.define
class Client:
    """Sends a message again only if it got no 202."""

    session: str
    accepted: list = attrs.field(factory=list)
    heard: list = attrs.field(factory=list)

    async def live(self, life, messages):
        async with client(life.url) as http, trio.open_nursery() as nursery:
            nursery.start_soon(self._listen, http)
            with contextlib.suppress(httpx2.TransportError):
                while len(self.accepted) < messages:
                    await self._send(http, f"look {len(self.accepted)}")
                life.accepted += 1
                if life.accepted == CLIENTS // 2:
                    life.half_done.set()

    async def _send(self, http, text):
        path = f"/v1/sessions/{self.session}/messages"
        assert (await http.post(path, json={"text": text, "id": text})).status_code == 202
        self.accepted.append(text)

    async def _listen(self, http):
        headers = {"Last-Event-ID": str(self.heard[-1].id)} if self.heard else {}
        path = f"/v1/sessions/{self.session}/events"
        with contextlib.suppress(httpx2.TransportError):
            async with http.stream("GET", path, headers=headers) as response:
                assert response.status_code == 200
                await read_until(response, self._hear)

    def _hear(self, event):
        self.heard += [event] if event.id else []
        return event.kind == "run_ended" and self._runs_heard() == MESSAGES

    def _runs_heard(self):
        return [event.kind for event in self.heard].count("run_ended")


async def test_every_accepted_message_is_answered_once_and_every_stream_is_the_journal(tmp_path):
    clients, unfinished = [Client(f"s{number}") for number in range(CLIENTS)], []
    for number in range(1, MESSAGES + 1):
        async with open_served(tmp_path) as served, trio.open_nursery() as nursery:
            life = Life(served.url)
            for each in clients:
                nursery.start_soon(each.live, life, number)
            if number <= KILLS:
                await life.half_done.wait()
                served.process.kill()
        async with wakeline.open_runtime(journal=tmp_path / "journal.db") as reader:
            unfinished.append(len(await reader.sessions(status="running")))

    assert all(unfinished[:KILLS]), "a kill came when there was nothing to lose"
    async with wakeline.open_runtime(journal=tmp_path / "journal.db", readonly=True) as reader:
        for each in clients:
            session = reader.session(each.session)
            said = [message.text for message in await session.messages()]
            turns = [[f"look {n}", "Let me look.", "seen", f"{n}: seen"] for n in range(MESSAGES)]
            assert said == [text for turn in turns for text in turn]
            records = await session.records()
            while records[-1].kind in ("rent", "shape"):  # caught up after the client had left
                records.pop()
            assert each.heard == [
                (record.seq, record.kind, msgspec.json.decode(msgspec.json.encode(record)))
                for record in records
            ]
