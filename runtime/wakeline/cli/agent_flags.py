"""The flags that choose an agent. They load it, and can be printed again in a resume command."""

import os
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

import attrs
from cyclopts import Group, Parameter

from wakeline.agent_files import LoadedAgent, Overrides, load_agent, references
from wakeline.agent_files.schema import ModelTable
from wakeline.cli import arguments
from wakeline.cli.shell_commands import Flag
from wakeline_actors.callbacks import HOST
from wakeline_journal.errors import InvalidInput

LoopFlag = Literal["trio", "asyncio"]
_COUNT = Parameter(metavar="N", validator=arguments.POSITIVE)


@Parameter(name="*", group=Group("Model", sort_key=2))
@attrs.frozen(kw_only=True)
class ModelFlags:
    """The command-line flags that choose a model."""

    model: Annotated[str | None, Parameter(alias="-m", metavar="SPEC")] = None
    """Such as `anthropic:claude-sonnet-5-5`, `openai:gpt-6.1-sol` or `ollama:qwen3`."""
    base_url: Annotated[str | None, Parameter(metavar="URL")] = None
    """Where the model is served, if not by its vendor."""
    api_key_env: Annotated[str | None, Parameter(metavar="NAME")] = None
    """The environment variable with the key, if not the vendor's usual one."""
    window: Annotated[int | None, _COUNT] = None
    """The model's context window, in tokens."""

    @property
    def table(self) -> ModelTable:
        return ModelTable(
            spec=self.model,
            base_url=self.base_url,
            api_key_env=self.api_key_env,
            window=self.window,
        )


@Parameter(name="*", group=Group("Agent", sort_key=2))
@attrs.frozen(kw_only=True)
class AgentFlags(ModelFlags):
    """The command-line flags that choose an agent, its model and its limits."""

    agent: Annotated[str | None, Parameter(alias="-a", metavar="AGENT")] = None
    """`module:name`, `file.py:name` or a TOML file. Else an agent with the workspace tools."""
    workspace: Annotated[Path | None, Parameter(metavar="DIR")] = None
    """The folder that the workspace tools work in. Else the current one."""
    pass_env: Annotated[tuple[str, ...], Parameter(metavar="NAME", negative=())] = ()
    """A variable that shell commands get although it looks like a secret. Repeat it for more."""
    max_steps: Annotated[int | None, _COUNT] = None
    """The most steps of one run."""
    max_cost: Annotated[Decimal | None, Parameter(metavar="AMOUNT")] = None
    """The most that one run may cost, in the currency of the model's price."""
    prices: Annotated[Path | None, Parameter(metavar="FILE")] = None
    """A price file, which overrides the price library. Else WAKELINE_PRICES."""
    loop: LoopFlag = "trio"
    """The event loop that the agent's async tools and hooks need."""
    yes: Annotated[bool, Parameter(alias="-y")] = False
    """Approve every call without asking, shell commands included."""

    def load(self) -> LoadedAgent:
        overrides = Overrides(
            model=self.table,
            workspace=self.workspace,
            pass_env=self.pass_env,
            steps=self.max_steps,
            cost=self.max_cost,
        )
        use_loop(self.loop)
        loaded = load_agent(self.agent, overrides)
        check_usable(loaded.agent.model)
        return loaded

    def again(self, loaded: LoadedAgent) -> list[Flag]:
        """The flags that would load the same agent again, whether or not WAKELINE_MODEL is set."""
        target = loaded.agent.model.target
        named = self.model or os.environ.get("WAKELINE_MODEL") == target.label
        values = {
            "--agent": self.agent and references.anchored(self.agent),
            "--model": target.label if named or not self.agent else None,
            "--base-url": self.base_url and _public(self.base_url, target.endpoint),
            "--api-key-env": self.api_key_env,
            "--window": self.window,
            "--max-steps": self.max_steps,
            "--max-cost": self.max_cost,
            "--prices": self.prices and self.prices.expanduser().absolute(),
            "--loop": self.loop if self.loop != "trio" else None,
            "--workspace": loaded.root,
        }
        flags: list[Flag] = [(name, str(value)) for name, value in values.items() if value]
        flags += [("--pass-env", name) for name in self.pass_env]
        return [*flags, ("--yes", None)] if self.yes else flags

    def folder(self, loaded: LoadedAgent) -> Path | None:
        """The current folder, if a Python agent's module or workspace may depend on it."""
        if self.agent is None or references.is_toml(self.agent):
            return None
        return Path.cwd() if loaded.root or ".py:" not in self.agent else None


def use_loop(loop: LoopFlag) -> None:
    if loop == "asyncio":
        from wakeline.bridge.host import SpareLoop

        HOST.set(SpareLoop())


def check_usable(model: object) -> None:
    """Raise InvalidInput if the model cannot be called. Call it before anything is journalled."""
    if problem := getattr(model, "problem", None):
        raise InvalidInput(problem.replace("pass api_key", "name its variable in --api-key-env"))


def _public(url: str, endpoint: str) -> str:
    """The base URL in a form that is safe to print.

    `endpoint` lacks the URL's login and query, so placeholders show where to put them back.
    """
    parts = urlsplit(url.strip())
    login = "://LOGIN@" if "@" in parts.netloc else "://"
    return endpoint.replace("://", login, 1) + ("?QUERY" if parts.query else "")
