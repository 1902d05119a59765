"""Calls a tool as a session does."""

import pytest

from wakeline_actors.tools.protocol import ToolContext, ToolError


async def call(tool, arguments=None, **context):
    return await tool.bind(arguments or {})(ToolContext("session", 1, "key", **context))


async def text_of(tool, **arguments):
    return (await call(tool, arguments)).text


async def refusal(tool, arguments=None, **context):
    with pytest.raises(ToolError) as caught:
        await call(tool, arguments, **context)
    return str(caught.value)
