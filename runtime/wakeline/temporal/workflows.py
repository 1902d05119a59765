"""What a workflow calls."""

import asyncio
import dataclasses
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ActivityError, is_cancelled_exception

from wakeline.temporal.turns import CANCEL_TURN, RUN_TURN, Turn, TurnResult

_DEFAULTS: dict[str, Any] = {
    "start_to_close_timeout": timedelta(days=1),
    "heartbeat_timeout": timedelta(seconds=10),
    # If the workflow waited for the activity, a turn that ended meanwhile would swallow the cancel.
    "cancellation_type": workflow.ActivityCancellationType.TRY_CANCEL,
}


async def run_turn(turn: Turn, **options: Any) -> TurnResult:
    """Run a turn until it ends or waits. `options` are those of `workflow.execute_activity`."""
    if turn.delivers and not turn.id:
        turn = dataclasses.replace(turn, id=f"temporal-{workflow.uuid4()}")
    try:
        result: TurnResult = await workflow.execute_activity(
            RUN_TURN, turn, result_type=TurnResult, **_DEFAULTS | options
        )
    except (ActivityError, asyncio.CancelledError) as error:
        if is_cancelled_exception(error):  # the activity hears of it late, or not at all
            await cancel_turn(turn, task_queue=options.get("task_queue"))
        raise
    return result


async def cancel_turn(turn: Turn, **options: Any) -> None:
    """Cancel the run of a turn that waits: `cancel_turn(turn.rejoin(result))`."""
    bare = dataclasses.replace(turn, decisions=[])
    options = {"start_to_close_timeout": timedelta(minutes=1)} | options
    await workflow.execute_activity(CANCEL_TURN, bare, **options)
