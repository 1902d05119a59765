"""An agent as a tool. The session runs its calls itself, as sessions of their own."""

from collections.abc import Mapping
from typing import NoReturn

import attrs

from wakeline_actors.tools.protocol import Approval, Invocation, ToolContext, ToolError
from wakeline_journal.records import Json, ToolSpec

SCHEMA: dict[str, Json] = {
    "type": "object",
    "properties": {
        "task": {"type": "string", "description": "All that it needs: it sees nothing else"}
    },
    "required": ["task"],
}


@attrs.frozen(slots=False)
class Subagent:
    """A tool that gives a task to another agent, which runs in a child session."""

    agent: str
    spec: ToolSpec
    approval: Approval = False
    pinned: bool = False
    # Its calls run side by side, and one that is started again rejoins the same child.
    readonly = idempotent = True
    timeout = None

    def bind(self, arguments: Mapping[str, Json]) -> Invocation:
        task = arguments.get("task")
        if arguments.keys() != {"task"} or not isinstance(task, str) or not task.strip():
            raise ToolError("Give one argument, task, with text that is not blank.")
        return self._needs_a_session

    async def _needs_a_session(self, context: ToolContext) -> NoReturn:
        raise ToolError(f"The agent {self.agent!r} can be called only from a session.")
