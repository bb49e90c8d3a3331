"""Keeps what may be a credential out of the writes that are stored."""

from __future__ import annotations

import gc
import os
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from xxhash import xxh3_128_hexdigest

from ..hashing.scalars import SCALARS, TEXT, encode
from ..pickling import values
from ..pickling.pickler import Reference
from ..report import Refusal
from ..tables import once
from .survey import Survey, nodes_below

_SHORTEST = 6  # characters. Shorter text is no secret, and turns up everywhere
_CODE = (type, FunctionType, ModuleType)


class Secrets:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey

    @once
    def _held(self) -> dict[int, Any]:
        """By id, the strings that the key holds."""
        parts: list[Any] = []
        for node in nodes_below([self._survey.graph.root]):
            parts += (value for value in node.values if type(value) in TEXT)
            parts += (node.labels if node.keyed else None), node.bulk
        return {id(text): text for text in _texts_in(parts)}

    @once
    def _by_digest(self) -> dict[str, Any]:
        return {_digest(text): text for text in self._held.values()}

    def references(self, value: Any) -> dict[int, str]:
        """By id, what stands in a pickle for each string in a value that the key holds too."""
        return {id(text): _digest(text) for text in _texts_in([value]) if id(text) in self._held}

    def has(self, reference: str) -> bool:
        return reference in self._by_digest

    def resolve(self, reference: str) -> Any:
        return self._by_digest[reference]

    @once
    def _spelled(self) -> set[str]:
        """The variables of the environment whose names are in the code, or in what it captures."""
        survey = self._survey
        texts = {text for function in survey.functions for text in _constants(function.__code__)}
        texts.update(v for node in survey.subjects for v in node.values if type(v) is str)
        return texts.intersection(_environment())

    def environment(self, read: Iterable[str] = ()) -> dict[str, bytes]:
        """The values that the code may have taken from the environment, as a pickle has them."""
        now = _environment()
        names = sorted({*self._spelled, *read})
        long = (name for name in names if len(now.get(name, "")) >= _SHORTEST)
        return {name: now[name].encode("utf-8", "surrogatepass") for name in long}


def pickled(
    value: Any, reference: Reference | None, environment: dict[str, bytes], name: Callable[[], str]
) -> bytes:
    """A write to the variable `name`. Raises `Refusal` if that cannot or must not be stored."""
    try:
        data = values.dumps(value, reference)
    except Exception as error:
        cause = error.cause if isinstance(error, Refusal) else error
        raise Refusal(f"what it leaves in {name()} cannot be pickled ({cause})") from None
    for variable, secret in environment.items():
        if secret in data:
            raise Refusal(f"it leaves the value of ${variable} in {name()}")
    return data


def _environment() -> dict[str, str]:
    """Past the watch on inputs, which would take this for the call's own reading."""
    data = vars(os.environ)["_data"]
    return {os.fsdecode(name): os.fsdecode(value) for name, value in list(data.items())}


def _digest(text: Any) -> str:
    return xxh3_128_hexdigest(encode(text))


def _constants(code: CodeType) -> Iterator[str]:
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _constants(constant)
        else:
            parts = constant if type(constant) is tuple else [constant]
            yield from (part for part in parts if type(part) is str)


def _texts_in(level: list[Any]) -> Iterator[Any]:
    """None of the objects' code runs."""
    seen: set[int] = set()
    while level:
        yield from (obj for obj in level if type(obj) in TEXT and len(obj) >= _SHORTEST)
        others = {id(obj): obj for obj in level if type(obj) not in SCALARS}
        inner = [o for i, o in others.items() if i not in seen and not issubclass(type(o), _CODE)]
        seen.update(others)
        level = gc.get_referents(*inner)
        level += (key for obj in inner if issubclass(type(obj), dict) for key in dict.keys(obj))
