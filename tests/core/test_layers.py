"""Imports point one way: between packages, between the families of rules, and between files."""

import ast
import graphlib
import importlib.util
from pathlib import Path

import fingerprint

ROOT = Path(fingerprint.__file__).parent
# Each may import only from those before it. What lies loose in a package comes before its folders.
LAYERS = [
    "tables",
    "report",
    "runs",
    "hashing",
    "bytecode",
    "origins",
    "rules",
    "rules.builtin",
    "rules.code",
    "rules.settings",
    "rules.data",
    "rules.models",
    "rules.tokenizers",
    "rules.clients",
    "explain",
    "hasher",
    "cache",
    "pickling",
    "store",
    "inputs",
    "state",
    "calls",
    "rows",
    "datasets",
    "ray",
    "targets",
    "stability",
    "testing",
    "cli",
    "__main__",
]


def name_of(file):
    return ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


FILES = {name_of(file): file for file in ROOT.rglob("*.py") if file != ROOT / "__init__.py"}


def imports_of(file):
    """The modules of this package that a file imports as it runs, inside functions too."""
    tree = ast.parse(file.read_bytes())
    tree.body = [
        statement
        for statement in tree.body
        if not (isinstance(statement, ast.If) and ast.unparse(statement.test) == "TYPE_CHECKING")
    ]
    package = ".".join(file.parent.relative_to(ROOT.parent).parts)
    found = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                names = (f"{base}.{alias.name}", base)
                names = [name.removeprefix("fingerprint.") for name in names]
                found.update([name for name in names if name in FILES][:1])
    return found


def layer_of(module):
    within = [layer for layer in LAYERS if f"{module}.".startswith(f"{layer}.")]
    assert within, f"{module} belongs to no layer"
    return LAYERS.index(max(within, key=len))


def test_each_layer_imports_only_from_those_before_it():
    for module, file in FILES.items():
        if module != "rules":  # its __init__ registers all the families
            for imported in imports_of(file):
                assert layer_of(imported) <= layer_of(module), f"{module} imports {imported}"


def test_no_files_form_a_circle():
    imports = {module: imports_of(file) for module, file in FILES.items()}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(FILES)
