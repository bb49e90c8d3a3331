"""Real packages, placed as project code, keep their keys across hash seeds and reformatting."""

import ast
import importlib.util
import json
import shutil

import pytest

from support import python

HASH_ALL = """
import importlib, json, sys, types, fingerprint as fp
modules = [importlib.import_module(name) for name in sys.argv[1:]]
keys = {}
for module in modules:
    assert "site-packages" not in module.__file__
    for name, value in list(vars(module).items()):
        if isinstance(value, (type, types.FunctionType)) and value.__module__ == module.__name__:
            keys[f"{module.__name__}.{name}"] = fp.hash_object(value)
print(json.dumps(keys))
"""


@pytest.mark.parametrize(
    ("package", "modules"),
    [
        ("click", ["core", "formatting", "parser", "termui", "types", "utils"]),
        ("packaging", ["markers", "requirements", "specifiers", "tags", "utils", "version"]),
    ],
)
def test_one_key_across_seeds_and_layouts(tmp_path, package, modules):
    for layout in ("original", "reformatted"):
        source = importlib.util.find_spec(package).submodule_search_locations[0]
        shutil.copytree(source, tmp_path / layout / package, ignore=shutil.ignore_patterns("*.pyc"))
    for file in (tmp_path / "reformatted").rglob("*.py"):
        file.write_text(ast.unparse(ast.parse(file.read_bytes())), "utf-8")
    names = [f"{package}.{module}" for module in modules]
    first, second, third = (
        json.loads(
            python("-c", HASH_ALL, *names, PYTHONPATH=tmp_path / layout, PYTHONHASHSEED=seed).stdout
        )
        for seed, layout in enumerate(["original", "original", "reformatted"])
    )
    assert len(set(first.values())) == len(first) > 50
    assert first == second
    assert first == third
