"""Programs as text. `<<old ~ new>>` marks an edit, and `## name.py` starts another file."""

import re
import sys
import textwrap
from pathlib import Path

import pytest

from fingerprint.rules.reading import instance_dict


def version_of(program, side):
    text = textwrap.dedent(program)
    return re.sub(r"<<(.*?) ?~ ?(.*?)>>", lambda m: m[side + 1], text, flags=re.DOTALL)


def write(program, folder=".", side=0, first="main.py"):
    """Returns the paths of the files."""
    pieces = [first, *re.split(r"^## (\S+)\n", version_of(program, side), flags=re.MULTILINE)]
    paths = [Path(folder, name) for name in pieces[::2]]
    for path, text in zip(paths, pieces[1::2], strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    return paths


def forget_modules(folder):
    """So that the next program imports its own files."""
    sys.path_importer_cache.pop(str(folder), None)
    for name, loaded in list(sys.modules.items()):
        if str(folder) in str(instance_dict(loaded).get("__file__")):
            del sys.modules[name]


def cases(table):
    return pytest.mark.parametrize("program", table.values(), ids=table)
