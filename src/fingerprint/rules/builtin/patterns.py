"""Regular expressions, by what was compiled and not by the compiled form."""

from __future__ import annotations

import functools
import re
from typing import Any

from ...hashing import kinds
from ...hashing.graph import build
from ...hashing.node import Node, labelled
from ...hashing.registry import rule
from ...hashing.walk import Scope

_PUBLIC = frozenset({"pattern", "engine", "flags", "named lists"})
_FLAGS = {2: "IGNORECASE", 4: "LOCALE", 8: "MULTILINE", 16: "DOTALL", 32: "UNICODE", 64: "VERBOSE"}


def _flags(flags: int) -> str:
    bits = (1 << n for n in range(flags.bit_length()) if flags >> n & 1)
    return "|".join(_FLAGS.get(bit, str(bit)) for bit in bits)


@rule(re.Pattern)
def re_pattern(pattern: re.Pattern[Any], scope: Scope) -> Node:
    return _finished(pattern)


@functools.lru_cache(maxsize=1024)
def _finished(pattern: re.Pattern[Any]) -> Node:
    parts = {"engine": "re", "pattern": pattern.pattern, "flags": _flags(pattern.flags)}
    return build(labelled(kinds.PATTERN, parts, public=_PUBLIC)).root


@rule("_regex.Pattern", "regex.Pattern")
def regex_pattern(pattern: Any, scope: Scope) -> Node:
    parts = {"engine": "regex", "pattern": pattern.pattern, "flags": _flags(int(pattern.flags))}
    parts["named lists"] = dict(sorted(pattern.named_lists.items()))
    return labelled(kinds.PATTERN, parts, public=_PUBLIC)
