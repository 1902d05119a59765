"""import-linter can only forbid the modules that it is told of. This allows only a few."""

import ast
from pathlib import Path

from wakeline_actors import core

PURE = "attrs collections copy decimal enum functools math msgspec re sys typing zlib"
OURS = "wakeline_actors.core", "wakeline_journal.records"


def test_the_core_imports_only_records_and_modules_that_do_no_io():
    imported = set()
    for source in Path(core.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported |= {f"{node.module}.{alias.name}" for alias in node.names}
    others = {name.split(".")[0] for name in imported if not name.startswith(OURS)}
    assert "attrs" in others and others <= set(PURE.split())
