"""The settings that a command line may override, and the building of the resulting model."""

import os
import re
from decimal import Decimal
from pathlib import Path

import attrs
import msgspec

from wakeline import providers
from wakeline.agent_files.schema import ModelTable, given
from wakeline_actors.model.protocol import Model
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import Limits


class NoModel(InvalidInput):
    """Raised when neither the flags, the agent nor the environment names a model."""

    def __str__(self) -> str:
        return (
            "no model is configured. Name one with --model, or once for all in WAKELINE_MODEL:\n"
            "  --model anthropic:claude-sonnet-5-5   with ANTHROPIC_API_KEY set\n"
            "  --model openai:gpt-6.1-sol            with OPENAI_API_KEY set\n"
            "  --model ollama:qwen3                  on this machine, with no key\n"
            "  --model openai-chat:NAME --base-url URL\n"
            "`wakeline demo` needs none."
        )


@attrs.frozen(kw_only=True)
class Overrides:
    """The settings from the command line that take the place of an agent's own."""

    model: ModelTable = attrs.field(factory=ModelTable)
    workspace: Path | None = None
    pass_env: tuple[str, ...] = ()
    steps: int | None = None
    cost: Decimal | None = None

    def choose_model(self, own: ModelTable) -> ModelTable:
        """Merge the overrides into the agent's own model table.

        A different spec discards the table's other settings. A different base URL discards its
        credentials, so that a file's secrets go only to the address that the file names.
        """
        chosen = self.model.spec or own.spec or os.environ.get("WAKELINE_MODEL")
        if not chosen:
            raise NoModel
        kept = own if own.spec in (None, chosen) else ModelTable()
        if self.model.base_url not in (None, own.base_url):
            kept = attrs.evolve(kept, api_key_env=None, extra_headers_env=None)
        return attrs.evolve(kept, **{**given(self.model), "spec": chosen})

    def limit(self, limits: Limits) -> Limits:
        return Limits(
            **msgspec.structs.asdict(limits) | given(self, "model", "workspace", "pass_env")
        )


def make_model(table: ModelTable) -> Model:
    if table.spec is None:
        raise InvalidInput("spec is required")
    options = given(table, "spec", "api_key_env", "extra_headers_env")
    if table.api_key_env is not None:
        options["api_key"] = variable("api_key_env", table.api_key_env)
    for header, name in (table.extra_headers_env or {}).items():
        value = variable(f"extra_headers_env.{header}", name)
        options["extra_headers"] = {**options.get("extra_headers", {}), header: value}
    return providers.model(table.spec, **options)


def variable(key: str, name: str) -> str:
    if value := os.environ.get(name):
        return value
    if re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise InvalidInput(f"the environment variable {name}, which {key} names, is not set")
    # It is not repeated, since it may be the key itself.
    raise InvalidInput(f"{key} takes the name of an environment variable that is set")
