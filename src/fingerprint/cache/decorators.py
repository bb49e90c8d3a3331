"""Pickles of the first release name parts of the decorators here."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__"):  # tools that inspect every module ask for these
        raise AttributeError(name)
    return getattr(importlib.import_module("fingerprint.calls.decorators"), name)
