import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import agenttx

PACKAGE = Path(agenttx.__file__).parent


def test_files_import_each_other_in_no_circle() -> None:
    imports = {
        file.stem: {
            node.module or node.names[0].name
            for node in ast.walk(ast.parse(file.read_text()))
            if isinstance(node, ast.ImportFrom) and node.level
        }
        for file in PACKAGE.glob("*.py")
    }
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("_json") < order.index("_sync")


def test_langgraph_is_imported_only_on_demand() -> None:
    code = "import sys, agenttx; sys.exit(any(name.startswith('lang') for name in sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], cwd=PACKAGE.parent).returncode == 0
