"""Shows what was added to a float, which its value before and after does not.

A large total swallows a small operand, and after a NaN every difference is a NaN. So while a call
runs, a total is a subclass of its own class, with the same value, that keeps its operands' sum.
"""

from __future__ import annotations

import functools
import math
import numbers
import operator
from typing import Any

from .proofs import tallies_for

_PLAIN = (int, float, bool)
_MOST_TIMES_LARGER = 1024  # a total may be than a difference, which then lacks its last ten bits


class Inexact(ArithmeticError):
    """What was added cannot be told."""


def is_number(value: Any) -> bool:
    cls = type(plain(value))
    if cls.__module__ == "numpy" and issubclass(cls, numbers.Real):
        return value.dtype.kind in "iuf"
    return issubclass(cls, (int, float))


def followed(value: Any) -> Any:
    """An equal number that keeps what is added to it. Any other value, and an int, as it is."""
    return _following(value, object()) if _can_follow(value) else value


def _can_follow(value: Any) -> bool:
    cls = type(value)
    return cls is float or (cls.__module__ == "numpy" and bool(tallies_for(value)))


def plain(value: Any) -> Any:
    return value.plain if type(value) in _classes else value


def follows(value: Any, number: Any) -> bool:
    """Whether it is `followed(number)`, with nothing added."""
    return type(value) in _classes and value.plain is number


def take_gain(old: Any, new: Any) -> Any:
    """What was added to a total since this was last asked, or None. Raises `Inexact`."""
    if type(old) in _classes and type(new) in _classes and new.origin is old.origin:
        gain, new.gain = new.gain, None
        return gain
    old, new = plain(old), plain(new)
    if not (is_number(old) and is_number(new)):
        raise Inexact
    if new is old:
        return None
    if not old:
        return new
    cls = type(new)
    if issubclass(type(new), numbers.Integral):
        gain = int(new) - int(old)
        return cls(gain) if gain >= 0 and cls.__module__ == "numpy" else gain
    if math.isfinite(old) and abs(float(old)) <= _MOST_TIMES_LARGER * abs(float(new) - float(old)):
        return new - old
    if isinstance(old, int) and not math.isfinite(new):
        return new
    raise Inexact


def _following(value: Any, origin: object) -> Any:
    base: type = type(value)
    total = _class_for(base)(value)
    total.plain, total.gain, total.origin = value, None, origin
    return total


def _add(total: Any, operand: Any) -> Any:
    operand = plain(operand)
    value = total.plain + operand
    if not _can_follow(value):
        return value
    if type(operand) not in _PLAIN:  # narrow operands would overflow among themselves
        operand = type(value)(operand)
    result = _following(value, total.origin)
    result.gain = operand if total.gain is None else total.gain + operand
    return result


_classes: set[type] = set()


@functools.cache
def _class_for(base: type) -> type:
    members = {
        "__add__": _add,
        "__repr__": lambda total: repr(total.plain),
        "__str__": lambda total: str(total.plain),
        "__reduce_ex__": lambda total, protocol: (operator.getitem, ((total.plain,), 0)),
    }
    _classes.add(cls := type(base.__name__, (base,), members))
    return cls
