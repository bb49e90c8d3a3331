"""Sizes and ages, as people write them."""

from __future__ import annotations

import re

_BYTES = {"b": 1, "byte": 1, "bytes": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
_DAY = 86400
_SECONDS = {
    spelling: seconds
    for seconds, spellings in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        _DAY: "d day days",
        7 * _DAY: "w week weeks",
        30 * _DAY: "month months",
        365 * _DAY: "y year years",
    }.items()
    for spelling in spellings.split()
}
_QUANTITY = re.compile(r"\s*(\d{1,20}(?:\.\d+)?|\.\d+)\s*([A-Za-z]*)\s*", re.ASCII)


def size(text: str) -> int:
    """In bytes."""
    match = _QUANTITY.fullmatch(text)
    if match and not match[2]:
        if float(match[1]) == 0:
            return 0
        raise ValueError(
            f"the size {text!r} is ambiguous; give a unit, as in {match[1]}GB or {match[1]}B"
        )
    if not match or match[2].lower() not in _BYTES:
        raise ValueError(f"expected a size such as 20GB, not {text!r}")
    return int(float(match[1]) * _BYTES[match[2].lower()])


def age(text: str) -> float:
    """In seconds."""
    match = _QUANTITY.fullmatch(text)
    if match and match[2] == "M":
        raise ValueError(
            f"the age {text!r} is ambiguous; write '{match[1]} months' or '{match[1]} minutes'"
        )
    if not match or match[2].lower() not in _SECONDS:
        raise ValueError(f"expected an age such as 30d or '2 weeks', not {text!r}")
    return float(match[1]) * _SECONDS[match[2].lower()]
