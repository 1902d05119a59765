"""Loads the agent that a reference names. Nothing is loaded unless it is named."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from wakeline.agent_files import references, workspace
from wakeline.agent_files.overrides import Overrides, make_model
from wakeline.agent_files.schema import ModelTable, given
from wakeline.api.agent import Agent
from wakeline.tools.workspace.boundary import CONTEXT_KEY
from wakeline_actors.sanitize import clean_text
from wakeline_journal.errors import InvalidInput, SessionMismatch
from wakeline_journal.records import Json, Limits
from wakeline_journal.session_info import SessionInfo

_NONE = Overrides()


@attrs.frozen
class LoadedAgent:
    """An agent that was loaded from a reference, with its workspace folder."""

    agent: Agent[Any]
    root: Path | None = None
    """The folder of its workspace tools, if it has any."""

    def context(
        self, info: SessionInfo | None, wanted: Mapping[str, Json] | None = None
    ) -> Mapping[str, Json]:
        """The context to open a session with. `info` is None if it has not begun.

        Calls hold relative paths, so an approved one means something else in another folder.
        """
        key, root = CONTEXT_KEY, self.root and clean_text(str(self.root))
        if root and key in (wanted or {}):
            raise InvalidInput(f"the context's key {key!r} is kept for the agent's folder")
        if info is None:
            return {**(wanted or {}), **({key: root} if root else {})}
        info.expect([self.agent.name], None)
        tie = {key: info.context[key]} if root and key in info.context else {}
        if tie and tie[key] != root:
            raise SessionMismatch(
                f"session {info.id!r} works in {tie[key]}, not in {root}; "
                "go to that folder, or name it with --workspace"
            )
        return info.context if wanted is None else {**wanted, **tie}


def load_agent(reference: str | None = None, overrides: Overrides = _NONE) -> LoadedAgent:
    """Load `module:name`, `file.py:name` or a TOML file, or by default the workspace agent."""
    if reference is None:
        root = workspace.workspace_root(overrides.workspace)
        model = make_model(overrides.choose_model(ModelTable()))
        limits = overrides.limit(Limits())
        return LoadedAgent(workspace.workspace_agent(model, root, limits, overrides.pass_env), root)
    load = _from_toml if references.is_toml(reference) else _from_python
    loaded = load(reference, overrides)
    if overrides.workspace and loaded.root != workspace.workspace_root(overrides.workspace):
        has = f"works in {loaded.root}" if loaded.root else "has no workspace tools"
        raise InvalidInput(f"--workspace does not apply to {reference}, which {has}")
    return loaded


def _from_toml(reference: str, overrides: Overrides) -> LoadedAgent:
    from wakeline.agent_files.builder import AgentBuilder, naming
    from wakeline.agent_files.toml_reader import read_agent_file

    path = Path(reference).expanduser().absolute()
    with naming(reference):
        builder = AgentBuilder(read_agent_file(path), path.parent, overrides)
        return LoadedAgent(builder.agent(), builder.root)


def _from_python(reference: str, overrides: Overrides) -> LoadedAgent:
    if ":" not in reference:
        raise InvalidInput(
            f"an agent is module:name, file.py:name or a TOML file; got {reference!r}"
        )
    if overrides.pass_env:
        raise InvalidInput(
            f"--pass-env does not apply to {reference}; give pass_env to its workspace_tools()"
        )
    found = references.find(reference, Path())
    if not isinstance(found, Agent):
        raise InvalidInput(f"{reference} is a {type(found).__name__}, not a wakeline.Agent")
    agent = found.replace(limits=overrides.limit(found.limits))
    if overrides.model.spec:
        agent = agent.replace(model=make_model(overrides.model))
    elif given(overrides.model):
        raise InvalidInput(f"{reference} has its own model; to change that, give --model too")
    roots = [
        getattr(tool, "workspace", None) for each in agent.family for tool in each.tools.values()
    ]
    return LoadedAgent(agent, next(filter(None, roots), None))
