"""Agents by name: `module:name`, `file.py:name`, a TOML file, or the default workspace agent."""

from wakeline.agent_files.loader import LoadedAgent, load_agent
from wakeline.agent_files.overrides import NoModel, Overrides

__all__ = ["LoadedAgent", "NoModel", "Overrides", "load_agent"]
