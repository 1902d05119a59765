"""Tools from functions and JSON Schemas, and the types of final answers."""

from wakeline.tools.decorator import FunctionTool, tool
from wakeline.tools.definition import Tool
from wakeline.tools.output import output_type
from wakeline.tools.results import to_text

__all__ = ["FunctionTool", "Tool", "output_type", "to_text", "tool"]
