"""Sets a Temporal worker up for Wakeline."""

import dataclasses

from temporalio.plugin import SimplePlugin
from temporalio.worker import WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from wakeline.api.runtime import Runtime
from wakeline.temporal.activities import Activities


class WakelinePlugin(SimplePlugin):
    """Lets sandboxed workflows import `wakeline` and, given a runtime, runs their turns on it."""

    def __init__(self, runtime: Runtime | None = None) -> None:
        made = Activities(runtime) if runtime else None
        activities = [made.run_turn, made.cancel_turn] if made else None
        super().__init__("wakeline", activities=activities, workflow_runner=_passing_through)


def _passing_through(runner: WorkflowRunner | None) -> WorkflowRunner:
    runner = runner or SandboxedWorkflowRunner()
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    restrictions = runner.restrictions.with_passthrough_modules("wakeline")
    return dataclasses.replace(runner, restrictions=restrictions)
