"""Checks of the options that cached functions and steps share. Each error names its option."""

from __future__ import annotations

import os
import reprlib
from collections.abc import Iterable
from typing import Any

from ..store.stores import absolute


def check_keep(keep: Any) -> None:
    if keep is not None and not callable(keep):
        raise TypeError(f"keep= takes a function of the result, not {reprlib.repr(keep)}")


def checked_ignore(ignore: Any) -> tuple[str, ...]:
    """The names, in a form that can be read more than once."""
    if isinstance(ignore, str):
        ignore = [ignore]
    if isinstance(ignore, bytes) or not isinstance(ignore, Iterable):
        raise TypeError(f"ignore= takes a list of names, not {reprlib.repr(ignore)}")
    names = tuple(ignore)
    for name in names:
        if not isinstance(name, str) or not name:
            raise ValueError(f"ignore= takes names, not {reprlib.repr(name)}")
    return names


def checked_store(store: Any, option: str = "store") -> str | None:
    """A location that means the same after a change of directory, or None for the default."""
    if store is None:
        return None
    text = os.fspath(store) if isinstance(store, os.PathLike) else store
    if not isinstance(text, str):
        raise TypeError(f"{option}= takes a folder or a URL, not {reprlib.repr(store)}")
    if not text or "\0" in text:
        problem = "has a null character" if text else "is empty"
        raise ValueError(f"{option}= takes a folder or a URL, but the location {problem}")
    return absolute(text)
