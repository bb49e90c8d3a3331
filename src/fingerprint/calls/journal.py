"""What the processes under `fingerprint run` tell it: a line of JSON for each call or step.

Outside that command these functions do nothing.
"""

from __future__ import annotations

import collections
import contextlib
import json
import os
from collections.abc import Callable, Iterable
from typing import Any

JOURNAL = "FINGERPRINT_RUN"  # the variable that holds the file's path

# Explaining a miss reads the store, and a cached function may miss a million times.
_MOST_EXPLAINED = 5
_misses: collections.Counter[str] = collections.Counter()


def name_of(name: str, site: Any) -> str:
    """A function's name in the summary. `site` is its file and line, which tell lambdas apart."""
    match site:
        case (str(file), int(line), *_) if "<lambda>" in name:
            return f"{name} ({os.path.basename(file)}:{line})"
    return name


def hit(name: str, saved: float) -> None:
    """Note a result that came from the store, and had taken `saved` seconds to compute."""
    _append(event="hit", name=name, saved=saved)


def miss(name: str, why: Callable[[], Iterable[str]], saved: float = 0.0) -> None:
    """Note that something is computed. `why` gives a line for each cause, if they are wanted.

    `saved` is the time of the rows that a step could reuse.
    """
    if not os.environ.get(JOURNAL):
        return
    _misses[name] += 1
    try:
        causes = list(why()) if _misses[name] <= _MOST_EXPLAINED else []
    except Exception as error:  # the summary is not worth the program's life
        causes = [f"the store cannot tell why ({error})"]
    _append(event="miss", name=name, saved=saved, causes=causes)


def remark(name: str, text: str) -> None:
    """Note what a step has said about the reuse of its rows."""
    _append(event="remark", name=name, causes=[text])


def uncached(name: str, cause: str) -> None:
    """Note a step that was left to the library."""
    _append(event="uncached", name=name, causes=[cause])


def _append(**fields: Any) -> None:
    if not (path := os.environ.get(JOURNAL)):
        return
    # The file is gone if this process has outlived the command, and is not made again.
    with contextlib.suppress(OSError):
        file = os.open(path, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(file, json.dumps(fields).encode() + b"\n")  # one write, so lines never mix
        finally:
            os.close(file)
