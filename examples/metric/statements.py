"""Count the statements in the kit."""

import ast
from pathlib import Path

nodes = (node for path in Path("kit").glob("*.py") for node in ast.walk(ast.parse(path.read_text())))
print(sum(isinstance(node, ast.stmt) for node in nodes))
