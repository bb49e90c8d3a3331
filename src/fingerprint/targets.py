"""Turns the text that names a target into the object."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from .origins.libraries import library_of_module
from .rules.files import File

_NAMED = re.compile(r"(?P<source>.+):(?P<name>[^\W\d]\w*(\.[^\W\d]\w*)*)(?P<call>\(\))?", re.DOTALL)


class TargetError(ValueError):
    """A target that cannot be loaded."""


def is_path(target: str) -> bool:
    return os.path.lexists(target) or not (
        target.startswith("tokenizer:") or _NAMED.fullmatch(target)
    )


def label(target: str) -> str:
    """What to call the target at the start of a path."""
    match = _NAMED.fullmatch(target)
    if is_path(target):
        return target
    return "tokenizer" if target.startswith("tokenizer:") or not match else match["name"]


def load(target: str) -> Any:
    if is_path(target):
        if not os.path.lexists(target) and re.search(r"\.py:[^/]*$", target):
            raise TargetError(f"{target}: expected script.py:name or script.py:name()")
        return File(target)
    try:
        if target.startswith("tokenizer:"):
            return _tokenizer(target.removeprefix("tokenizer:"))
        match = _NAMED.fullmatch(target)
        assert match
        source = match["source"]
        module = _script(Path(source)) if source.endswith(".py") else _module(source)
        found: Any = functools.reduce(getattr, match["name"].split("."), module)
        return found() if match["call"] else found
    except TargetError as error:
        raise TargetError(f"{target}: {error}") from error
    except (Exception, SystemExit) as error:
        raise TargetError(f"{target}: {type(error).__name__}: {error}") from error


def _tokenizer(name: str) -> Any:
    if not name:
        raise TargetError("expected a tokenizer's name or folder after the colon")
    if importlib.util.find_spec("transformers") is None:
        raise TargetError("this needs transformers; install the extra [transformers]")
    if name.startswith((".", "/", "~")) and not os.path.isdir(name):
        raise TargetError("no such folder")
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name, trust_remote_code=False)


def _module(name: str) -> ModuleType:
    if os.getcwd() not in sys.path:  # as `python -m` has it
        sys.path.insert(0, os.getcwd())
    return importlib.import_module(name)


def _script(path: Path) -> ModuleType:
    """Run a script as a module, so that its `__main__` block does not run."""
    if not path.is_file():
        raise TargetError("no such file")
    path = path.resolve()
    root = path.parent
    while (root / "__init__.py").is_file():
        root = root.parent
    sys.path[:0] = dict.fromkeys([str(path.parent), str(root)])
    name = ".".join(path.relative_to(root).with_suffix("").parts)
    if name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name += "_script"
    module = sys.modules[name] = ModuleType(name)
    module.__file__, module.__package__ = str(path), name.rpartition(".")[0]
    arguments, sys.argv = sys.argv, [str(path)]
    try:
        # From source: a .pyc cannot tell an edit of the same size within the same second.
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    finally:
        sys.argv = arguments
    return module


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """Load and hash one target in here.

    What it prints goes to stderr. Its project's modules are then forgotten, so that the next
    target's `helper` is not this one's.
    """
    modules, path, folder = set(sys.modules), list(sys.path), os.getcwd()
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
        for name in [n for n in set(sys.modules) - modules if _is_local(n)]:
            del sys.modules[name]
        sys.path[:] = path
        os.chdir(folder)


def _is_local(name: str) -> bool:
    file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
    return str(file).endswith(".py") and library_of_module(name) is None
