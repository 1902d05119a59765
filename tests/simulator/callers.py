"""What users do to a session. Each may meet a fault at any point."""

import contextlib
import dataclasses

import trio

import wakeline
from tests.simulator.guards import BAFFLING, REFUSED
from tests.simulator.plot import PRIVATE, SECRET
from tests.simulator.tools import draw_attachments

EXPECTED = (
    wakeline.StorageFailed,
    wakeline.RuntimeClosed,
    wakeline.RunFailed,
    wakeline.MessageRefused,
    wakeline.MessageHeld,
    wakeline.UnknownSession,
    wakeline.NotPending,
    wakeline.DeliveryConflict,
    wakeline.InvalidInput,
    wakeline.NoOutput,
)


@dataclasses.dataclass
class Follower:
    session: str
    seen: list = dataclasses.field(default_factory=list)
    is_live: bool = True


class Callers:
    def __init__(self, world):
        self.world = world
        self.rng = world.rng
        self._count = 0

    def _new_name(self, prefix):
        self._count += 1
        return f"{prefix}{self._count}"

    def _compose(self, lane):
        """The arguments of `send`."""
        rng, id = self.rng, self._new_name("m")
        word = rng.choice(["message"] * 25 + [REFUSED, BAFFLING])
        aside = rng.choice(["", "", "", "", SECRET, PRIVATE])
        padding = "w" * rng.choice(self.world.plot.paddings)
        return {
            "text": f"{word} {id} {aside}{padding} end of {id}",
            "id": id,
            "lane": lane,
            "source": rng.choice(["user"] * 9 + ["webhook"]),
            "pinned": rng.random() < 0.1,
            "attachments": draw_attachments(self.world),
        }

    async def _deliver(self, session, message):
        for _ in range(3):
            with contextlib.suppress(wakeline.StorageFailed):
                try:
                    await session.send(**message)
                except (wakeline.DeliveryConflict, wakeline.InvalidInput) as refusal:
                    self.world.broken(f"a sound message was refused: {refusal}")
                self.world.acknowledged[session.id][message["id"]] = message
                return message
        raise wakeline.StorageFailed("the caller gives up")

    async def send(self, runtime, session):
        return await self._deliver(session, self._compose("next_turn"))

    async def steer(self, runtime, session):
        await self._deliver(session, self._compose("next_step"))

    async def resend(self, runtime, session):
        if sent := list(self.world.acknowledged[session.id].values()):
            await self._deliver(session, self.rng.choice(sent))

    async def run(self, runtime, session):
        async with session.stream(**await self.send(runtime, session)) as events:
            seen = [event async for event in events]
        if seen[-1].kind not in ("run_ended", "run_waiting"):
            self.world.broken(f"a stream ended on {seen[-1].kind}")
        self._check_drafts(seen)

    def _check_drafts(self, events):
        """A reply that another machine got has no deltas."""
        draft = ""
        for event in events:
            match event:
                case wakeline.TextDelta(text):
                    draft += text
                case wakeline.DraftVoided():
                    draft = ""
                case wakeline.records.ModelReturned(purpose="reply", parts=parts):
                    if draft not in ("", "".join(getattr(part, "text", "") for part in parts)):
                        self.world.broken(f"deltas do not add up to reply {event.seq}: {draft!r}")
                    draft = ""

    async def decide(self, runtime, session):
        if pending := await runtime.pending():
            await self.decide_on(runtime, self.rng.choice(pending))

    async def decide_on(self, runtime, pending):
        session = runtime.session(pending.session)
        if pending.kind == "answer":
            private = PRIVATE if self.world.plot.is_guarded else ""
            await session.answer(pending.id, f"an answer with {SECRET} {private}")
        elif pending.kind == "approval":
            await (session.approve if self.rng.random() < 0.7 else session.deny)(pending.id)
        else:
            await session.resolve(pending.id, await self._verdict(runtime, pending))

    async def _verdict(self, runtime, pending):
        """The truth, where it can be known."""
        world, records = self.world, await runtime.session(pending.session).records()
        if (
            len(records) < int(pending.id)
            or records[int(pending.id) - 1].kind != "decision_requested"
        ):
            raise wakeline.NotPending
        asked = records[int(pending.id) - 1]
        if asked.via:
            records = await runtime.session(asked.via[0]).records()
            if len(records) < asked.via[1]:
                raise wakeline.NotPending  # it was deleted meanwhile
            asked = records[asked.via[1] - 1]
        nonce = [r.nonce for r in records if r.kind in ("session_opened", "forked")][-1]
        key = f"{nonce}-{asked.call}"
        if world.effects[key]:
            return "applied"
        unsure = world.busy[key] or trio.current_time() < world.unsure_until or world.deleted
        return "unknown" if unsure else "not_applied"

    async def cancel(self, runtime, session):
        """The present run, or that of a recent message."""
        recent = list(self.world.acknowledged[session.id])[-2:]
        await session.cancel(self.rng.choice([None, None, None, None, *recent]))

    async def retry(self, runtime, session):
        await session.retry()

    async def compact(self, runtime, session):
        await session.compact()

    async def hide(self, runtime, session):
        kinds = "input_received", "model_returned", "tool_returned", "summarized"
        if items := [record.seq for record in await session.records() if record.kind in kinds]:
            await session.hide(self.rng.choice(items[-6:]))

    async def fork(self, runtime, session):
        name = self._new_name("fork")
        await session.fork(self.rng.randint(1, (await session.info()).seq), id=name)
        self.world.names.append(name)

    async def delete(self, runtime, session):
        await session.info()
        self.world.deleted.add(session.id)
        self.world.deleting_until = trio.current_time() + 20
        await runtime.delete(session.id)

    async def follow(self, runtime, session):
        self.world.followed.append(follower := Follower(session.id))
        try:
            async for event in session.follow():
                if isinstance(event, wakeline.Record):
                    follower.seen.append(event)
        finally:
            follower.is_live = False
