"""Helpers for users' test suites."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any

from . import stability

__all__ = ["assert_stable"]


def assert_stable(
    target: str | os.PathLike[str] | Callable[..., Any], *, runs: int = stability.RUNS
) -> str:
    """Fail unless a target has one key in several fresh interpreters. Returns that key.

    `target` is text as for `fingerprint check`, such as "prep.py:step", or a function or class
    at the top level of a file.
    """
    __tracebackhide__ = True
    if runs < 2:
        raise ValueError("stability takes at least 2 runs to show")
    report = stability.check(_as_text(target), runs, [os.path.abspath(p) for p in sys.path])
    if report.diff:
        fixes = "".join(f"\n{path}: {fix}" for path, fix in report.fixes())
        raise AssertionError(f"the key is not stable\n{report.diff}{fixes}")
    return report.keys[0]


def _as_text(target: Any) -> str:
    if isinstance(target, (str, os.PathLike)):
        return os.fsdecode(target)
    module = sys.modules.get(getattr(target, "__module__", ""))
    name = getattr(target, "__qualname__", "")
    if getattr(module, name, None) is not target or not getattr(module, "__file__", None):
        raise TypeError(
            'a fresh interpreter cannot find this object; name it, as in "prep.py:step" '
            'or "prep.py:make_step()"'
        )
    assert module is not None
    return f"{module.__name__ if module.__package__ else module.__file__}:{name}"
