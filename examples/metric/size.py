"""Count the statements in the kit, and name the file that has the most."""

import ast
from pathlib import Path

sizes = {
    path: sum(isinstance(node, ast.stmt) for node in ast.walk(ast.parse(path.read_text())))
    for path in sorted(Path("kit").glob("*.py"))
}
print("The longest file is", max(sizes, key=sizes.get))
print(sum(sizes.values()))
