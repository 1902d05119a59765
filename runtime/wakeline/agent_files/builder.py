"""Builds an agent from a parsed TOML agent file."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import attrs

from wakeline.agent_files import references
from wakeline.agent_files.overrides import NoModel, Overrides, make_model, variable
from wakeline.agent_files.schema import (
    AgentFile,
    CompactionTable,
    ExtensionTable,
    LimitsTable,
    MCPTable,
    ModelTable,
    given,
)
from wakeline.agent_files.workspace import workspace_root
from wakeline.api.agent import Agent
from wakeline.api.prompt import Extension, PromptFile
from wakeline.mcp import MCPServer
from wakeline.mcp.address import HttpAddress, secrets_in
from wakeline.tools import workspace_tools
from wakeline_actors.model.protocol import Model
from wakeline_actors.model.route import Retry
from wakeline_actors.subscribers.compactor.strategies import (
    Compaction,
    SlidingWindow,
    Summarize,
    TokenBudget,
)
from wakeline_actors.tools.guards import Policy, Ruling
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import Limits

_STRATEGIES = {"summarize": Summarize, "sliding_window": SlidingWindow, "token_budget": TokenBudget}
_SHARED_COMPACTION_KEYS = "when", "tail_steps", "tail_tokens"
_SECRET_HEADER = r"(?i)authorization|cookie|api-?key|token|secret"


@attrs.frozen
class AgentBuilder:
    """Builds an `Agent` from a parsed agent file and the command line's overrides."""

    file: AgentFile
    folder: Path
    """The folder of the file. The file's paths and references are relative to it."""
    overrides: Overrides

    @property
    def root(self) -> Path | None:
        """The workspace, if the agent has any of its tools."""
        if all(":" in name for name in self.file.tools):
            return None
        own = self.file.workspace
        return workspace_root(
            self.overrides.workspace or (None if own is None else self._path(own))
        )

    def agent(self) -> Agent[Any]:
        file, options = self.file, given(self.file, "approval", "workspace", "pass_env", "mcp")
        builders: dict[str, Callable[[Any], Any]] = {
            "model": self._model,
            "fallbacks": lambda tables: list(map(_written_model, tables)),
            "extensions": lambda tables: list(map(self._extension, tables)),
            "tools": self._tools,
            "output": self._find,
            "hooks": lambda names: list(map(self._find, names)),
            "policies": lambda names: [*map(self._find, names), *_asking(file.approval.tools)],
            "limits": lambda table: self.overrides.limit(_limits(table)),
            "retry": lambda table: Retry(**given(table)),
            "compaction": self._compaction,
        }
        for key in [key for key in builders if key in options]:
            with naming(key):
                options[key] = builders[key](options[key])
        for name, table in file.mcp.items():
            with naming(f"mcp.{name}"):
                options["tools"].append(make_server(name, table, self.folder))
        agent: Agent[Any] = Agent(**options, approval_ttl=file.approval.ttl)
        if unknown := [name for name in file.approval.tools if name not in agent.tools]:
            raise InvalidInput(f"approval.tools: the agent has no tool {unknown[0]!r}")
        return agent

    def _path(self, text: str) -> Path:
        return self.folder / Path(text).expanduser()

    def _find(self, reference: str) -> Any:
        return references.find(reference, self.folder)

    def _model(self, table: ModelTable) -> Model:
        return make_model(self.overrides.choose_model(_without_keys(table)))

    def _tools(self, names: list[str]) -> list[Any]:
        root, approval = self.root, self.file.approval
        options: dict[str, Any] = {
            "approve_writes": approval.writes,
            "approve_shell": approval.shell,
            "approve_secret_files": approval.secret_files,
            "pass_env": [*(self.file.pass_env or ()), *self.overrides.pass_env],
        }
        built_in = {t.spec.name: t for t in workspace_tools(root, **options)} if root else {}
        tools: list[Any] = []
        for name in names:
            if ":" not in name and name not in built_in:
                known = f"{', '.join(built_in)}, module:name or file.py:name"
                raise InvalidInput(f"there is no workspace tool {name!r}; use {known}")
            found = built_in.get(name) or self._find(name)
            tools += found if isinstance(found, list | tuple) else [found]
        return tools

    def _extension(self, table: ExtensionTable) -> Extension:
        files = [PromptFile(self._path(path), table.optional) for path in table.files]
        if missing := [each.path for each in files if not (each.optional or each.path.is_file())]:
            raise InvalidInput(f"there is no file {missing[0]}")
        return Extension(table.name, *filter(None, [table.text]), *files, cap=table.cap)

    def _compaction(self, table: CompactionTable) -> Compaction | None:
        if table.strategy == "none":
            if extra := given(table, "strategy"):
                raise InvalidInput(f"the strategy 'none' takes no {min(extra)!r}")
            return None
        own = given(table, "strategy", *_SHARED_COMPACTION_KEYS)
        return Compaction(self._strategy(table.strategy, own), **given(table, "strategy", *own))

    def _strategy(self, name: str, options: dict[str, Any]) -> Any:
        kind = _STRATEGIES.get(name)
        if kind is None and ":" not in name:
            raise InvalidInput(f"strategy must be {', '.join(_STRATEGIES)}, none or module:name")
        fields = attrs.fields_dict(kind) if kind else {}
        if extra := options.keys() - fields.keys():
            raise InvalidInput(f"the strategy {name!r} takes no {min(extra)!r}")
        if missing := {key for key in fields if fields[key].default is attrs.NOTHING} - {*options}:
            raise InvalidInput(f"the strategy {name!r} needs {min(missing)!r}")
        if "model" in options:
            options = {**options, "model": _written_model(options["model"])}
        return kind(**options) if kind else self._find(name)


@contextlib.contextmanager
def naming(place: object) -> Iterator[None]:
    try:
        yield
    except NoModel:
        raise
    except InvalidInput as error:
        raise type(error)(f"{place}: {error}") from error.__cause__


def _written_model(table: ModelTable) -> Model:
    return make_model(_without_keys(table))


def _without_keys(table: ModelTable) -> ModelTable:
    """Refuse a model table that holds a credential, since agent files get committed and shared."""
    if re.match(r"[^/]*//[^/]*@", table.base_url or ""):
        raise InvalidInput("base_url may not hold a login; use extra_headers_env or --base-url")
    for header in table.extra_headers or ():
        if re.search(_SECRET_HEADER, header):
            raise InvalidInput(f"the header {header} is a secret; name it in extra_headers_env")
    return table


def _limits(table: LimitsTable) -> Limits:
    limits: dict[str, Any] = {
        key: None if value is False else value for key, value in given(table).items()
    }
    if table.cost is not None:
        limits["cost"] = Decimal(str(table.cost))
    return Limits(**limits)


def _asking(tools: list[str]) -> list[Policy]:
    return [lambda call: Ruling.ASK if call.tool in tools else None] if tools else []


def make_server(name: str, table: MCPTable, folder: Path) -> MCPServer:
    _refuse_secrets(table)
    options = given(table, "env_from", "url_env", "headers_env", "bearer_token_env")
    options["env"] = table.env | _read("env_from", table.env_from)
    options["headers"] = table.headers | _read("headers_env", table.headers_env)
    if table.bearer_token_env is not None:
        token = variable("bearer_token_env", table.bearer_token_env)
        options["headers"]["Authorization"] = f"Bearer {token}"
    if table.url_env is not None:
        if table.url is not None:
            raise InvalidInput("give url or url_env, not both")
        options["url"] = variable("url_env", table.url_env)
    if table.command is not None:
        options["cwd"] = folder / Path(table.cwd or "").expanduser()
        if "/" in table.command:  # a bare name is looked up in PATH
            options["command"] = folder / Path(table.command).expanduser()
    if table.timeout is False:
        options["timeout"] = None
    return MCPServer(name, **options)


def _read(key: str, variables: Mapping[str, str]) -> dict[str, str]:
    return {name: variable(f"{key}.{name}", source) for name, source in variables.items()}


def _refuse_secrets(table: MCPTable) -> None:
    """Refuse an MCP table that holds a secret, since agent files get committed and shared."""
    written = {
        "env_from": table.env.items(),
        "headers_env": table.headers.items(),
        "url_env": HttpAddress(table.url, {}).values() if table.url else (),
    }
    for key, values in written.items():
        for name, value in values:
            if secrets_in([(name, value)], table.public):
                raise InvalidInput(
                    f"the value of {name!r} looks like a secret; name a variable for it in {key},"
                    " or list it in public"
                )
