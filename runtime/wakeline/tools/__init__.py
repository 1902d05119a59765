"""Tools from functions and JSON Schemas, the workspace tools, and the types of final answers."""

from wakeline.tools.decorator import FunctionTool, tool
from wakeline.tools.definition import Tool
from wakeline.tools.output import output_type
from wakeline.tools.results import to_text
from wakeline.tools.workspace.toolset import workspace_tools

__all__ = ["FunctionTool", "Tool", "output_type", "to_text", "tool", "workspace_tools"]
