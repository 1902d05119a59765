"""Loads an agent for a command that calls no model, and so needs neither a model nor a key."""

from pathlib import Path
from typing import Any

from wakeline.agent_files import Overrides, load_agent, references, workspace
from wakeline.agent_files.schema import ModelTable
from wakeline.api.agent import Agent

# It has a list price, which a limit on cost needs, and an address that leads nowhere.
_STAND_IN = ModelTable(spec="openai:gpt-6.1-sol", base_url="https://unused.invalid/v1")


def load_keyless(reference: str, folder: Path | None = None) -> Agent[Any]:
    """Load an agent as `--agent` does. The word `workspace` means the default agent."""
    is_default = reference == workspace.NAME
    model = _STAND_IN if is_default or references.is_toml(reference) else ModelTable()
    overrides = Overrides(model=model, workspace=folder)
    return load_agent(None if is_default else reference, overrides).agent
