"""The tests' workflows. They run in Temporal's sandbox, with these plain imports."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

from wakeline.temporal import Turn, TurnResult, cancel_turn, run_turn


@workflow.defn
class OneTurn:
    """Decides whatever the turn waits for, or with `give_up` cancels it."""

    @workflow.run
    async def run(self, turn: Turn, give_up: bool = False) -> TurnResult:
        result = await _run(turn)
        if give_up:
            await cancel_turn(turn.rejoin(result))
            return await _run(turn.rejoin(result))
        while result.outcome == "waiting":
            result = await _run(turn.rejoin(result, *map(_decide, result.pending)))
        return result


@workflow.defn
class Bare:
    """Calls the activity by its name, as a workflow in another language would."""

    @workflow.run
    async def run(self, turn: Turn, again: int = 0) -> None:
        await workflow.execute_activity(
            "wakeline.run_turn",
            turn,
            start_to_close_timeout=timedelta(minutes=2),
            heartbeat_timeout=timedelta(seconds=2),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
        if again:
            workflow.continue_as_new(args=[turn, again - 1])


@workflow.defn
class Impatient:
    """Its first attempt times out, and the next comes only after `pause` seconds."""

    @workflow.run
    async def run(self, turn: Turn, pause: float) -> TurnResult:
        return await run_turn(
            turn,
            start_to_close_timeout=timedelta(seconds=1),
            heartbeat_timeout=timedelta(seconds=1),
            retry_policy=RetryPolicy(timedelta(seconds=pause), backoff_coefficient=1),
        )


@workflow.defn
class Series:
    """With the default time-outs, under which an activity hears of a cancel only after seconds."""

    @workflow.run
    async def run(self, turns: list[Turn]) -> None:
        for turn in turns:
            await run_turn(turn)


async def _run(turn):
    return await run_turn(turn, heartbeat_timeout=timedelta(seconds=2))


def _decide(item):
    if item.kind == "answer":
        return item.answer({"to": item.payload})
    if item.kind == "verdict":
        return item.resolve("applied", "it went through")
    if item.arguments and item.arguments["euros"] < 100:
        return item.approve(by="policy")
    return item.deny("too much" if item.arguments else "too long to read")
