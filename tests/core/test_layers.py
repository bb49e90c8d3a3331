import ast
import importlib.util
from pathlib import Path

import fingerprint

LAYERS = (
    "hashing rules explain hasher cache datasets targets stability testing cli __main__".split()
)


def test_imports_point_one_way():
    root = Path(fingerprint.__file__).parent
    for file in set(root.rglob("*.py")) - {root / "__init__.py"}:
        parts = file.relative_to(root).with_suffix("").parts
        package = ".".join(["fingerprint", *parts[:-1]])
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.level:
                module = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), package
                )
                for alias in node.names:
                    layer = f"{module}.{alias.name}".split(".")[1]
                    assert LAYERS.index(layer) <= LAYERS.index(parts[0]), f"{file} imports {module}"
