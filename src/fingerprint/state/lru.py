"""What an `lru_cache` holds. No key sees it, so an entry says what its call found there.

Nothing needs saying of values that cached calls put in, whose inputs are known, or of fixed values
from a function that can read nothing. Any other value may have been changed, or have come from a
file that has.
"""

from __future__ import annotations

import functools
import gc
import itertools
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from ..bytecode.summary import summarise
from ..hashing import kinds
from ..hashing.graph import build
from ..hashing.node import Node
from ..origins.libraries import library_of_namespace
from ..rules.code.attributes import LRU, is_our_wrapper, project_function
from ..rules.reading import ABSENT, class_attribute, state_of
from ..tables import ById
from . import containers
from .anchors import found_in
from .digests import checksum, digest_now, is_fixed
from .first_use import holds_an_iterator
from .kept import Kept
from .survey import Survey, nodes_below
from .variables import Variable, is_the_projects

_READ_NOTHING = frozenset(
    "builtins collections functools itertools math operator re string unicodedata".split()
)
_OUTSIDE = (
    kinds.LIBRARY_CLASS,
    kinds.LIBRARY_FUNCTION,
    kinds.LIBRARY_MODULE,
    kinds.PATH,
    kinds.COMPILED,
)


class Changed(NamedTuple):
    """A value of a cache that a call has changed, by the arguments that it is held under."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    state: Any  # a container's content, or an object's attributes


class Held(Kept):
    """One cache, across calls."""

    def __init__(self, code: CodeType | None) -> None:
        super().__init__(code and frozenset({code}))
        self.fills = frozenset({(code, None)} if code else ())
        self.has_state = False  # its function was seen to change some
        self._ours: set[int] = set()  # the ids of the values that calls put in
        self._mutable: dict[int, bytes] = {}  # and the checksums of those that could change
        self._others: set[int] = set()
        self._restless: dict[int, bool] = {}  # whether each changes as it is used
        self._misses = 0
        self._all_fixed = True

    def look(self, cache: Any, node: Node) -> dict[int, bytes]:
        """By id, the digests of the values that a result may owe something to."""
        if self.has_state:  # which value belongs to which arguments is then state too
            return {0: digest_now(_entries(cache))}
        may_read = _may_read(node)
        if self._holds_only_fixed(cache) and not may_read:
            return {}
        values = _values(cache)
        if not self.running:
            self._others = values.keys() - self._ours
        found = [i for i in self._others & values.keys() if may_read or not is_fixed(values[i])]
        for ident, old in list(self._mutable.items()):
            if ident in values and checksum([values[ident]]) != old:
                found.append(ident)
        return {ident: digest_now(values[ident]) for ident in found}

    def _holds_only_fixed(self, cache: Any) -> bool:
        """Looks only at what is new, so that a large cache of stems costs no more than a small."""
        misses = cache.cache_info().misses
        new = misses - self._misses if misses >= self._misses else misses
        self._misses = misses
        if new and self._all_fixed:
            # In a bounded cache, a hit moves an old value in front of the new ones.
            count = new if cache.cache_info().maxsize is None else None
            newest = list(itertools.islice(_newest_first(cache), count))
            self._all_fixed = all(map(is_fixed, newest))
        return self._all_fixed

    def take_in(self, cache: Any, node: Node) -> bool:
        """Note what a call has put in. False if it holds something that moves as it is used."""
        if self._holds_only_fixed(cache) and not _may_read(node):
            return True
        values = _values(cache)
        added = [i for i in values.keys() - self._ours - self._others if not is_fixed(values[i])]
        self._others.update(ident for ident in added if self.changed_since_made(values[ident]))
        self._ours = values.keys() - self._others
        mutable = {i: old for i, old in list(self._mutable.items()) if i in self._ours}
        mutable |= {ident: checksum([values[ident]]) for ident in added if ident in self._ours}
        self._mutable = mutable
        known = self._restless
        self._restless = {
            ident: known[ident] if ident in known else holds_an_iterator(values[ident])
            for ident in mutable.keys() | (self._others & values.keys())
        }
        return not any(self._restless.values())

    def changed(self, cache: Any, node: Node, before: dict[int, bytes]) -> list[Changed] | None:
        """What has changed since an earlier `look`. None if a hit could not do the same."""
        now = self.look(cache, node)
        if now == before:
            return []
        if self.has_state or not self.is_sure or before.keys() - now.keys():
            return None
        idents = {ident for ident, digest in now.items() if digest != before.get(ident)}
        entries = [(key, value) for key, value in _entries(cache) if id(value) in idents]
        if cache.cache_parameters()["typed"] or not all(_can_restore(v) for _, v in entries):
            return None
        self._disown(idents)
        return [Changed(*_arguments(key), _state(value)) for key, value in entries]

    def restore(
        self, cache: Any, args: tuple[Any, ...], kwargs: dict[str, Any], state: Any
    ) -> None:
        """Only the function can put a value in, so it runs if there is none yet."""
        value = cache(*args, **kwargs)
        self._disown({id(value)})
        if containers.base_of(value):
            containers.apply(value, "replace", state)
            return
        for name in state | state_of(value):
            Variable("attr", value, name).set(state.get(name, ABSENT))

    def _disown(self, idents: set[int]) -> None:
        """From now on these count by what they hold."""
        self._ours -= idents
        self._others |= idents


def _can_restore(value: Any) -> bool:
    if containers.base_of(value):
        is_plain = not state_of(value)
    else:
        is_plain = build(value, lenient=True).root.kind in (kinds.OBJECT, kinds.TOKENIZER)
    return is_plain and not found_in(_state(value), {id(value): None})


def _state(value: Any) -> Any:
    return containers.content(value) if containers.base_of(value) else state_of(value)


def _arguments(key: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A key is one argument, or a tuple in which a bare object comes before any keywords."""
    parts = key if type(key) is tuple else (key,)
    mark = next((n for n, part in enumerate(parts) if type(part) is object), len(parts))
    return parts[:mark], dict(zip(parts[mark + 1 :: 2], parts[mark + 2 :: 2], strict=True))


_caches: ById[Held] = ById()


def held_by(cache: Any, survey: Survey) -> Held | None:
    """None for a cache that a library has made, which is its own affair."""
    if held := _caches.get(cache):
        return held
    function = _function_behind(cache)
    if project_function(function) is None:
        owners = (v.holder for _, _, v in survey.held if v.where == "attr" and v.seen() is cache)
        if _is_published(cache) or not all(map(is_the_projects, owners)):
            return None
    return _caches.set(cache, Held(function.__code__ if function else None))


def name_of(cache: Any) -> str:
    return str(getattr(cache, "__name__", type(cache.__wrapped__).__name__))


def _is_published(cache: Any) -> bool:
    """Whether a library has it under its own name, as after a decorator."""
    namespace = getattr(sys.modules.get(getattr(cache, "__module__", "")), "__dict__", {})
    return namespace.get(name_of(cache)) is cache and library_of_namespace(namespace) is not None


def _function_behind(target: Any) -> FunctionType | None:
    """The function that runs when this is called, or None if that is native code."""
    while True:
        if type(target) is LRU or is_our_wrapper(target):
            target = target.__wrapped__
        elif type(target) is MethodType:
            target = target.__func__
        elif type(target) is functools.partial:
            target = target.func
        else:
            break
    if type(target) is not FunctionType:
        target = class_attribute(type(target), "__call__")
    return target if type(target) is FunctionType else None


def _newest_first(cache: Any) -> Iterator[Any]:
    """The collector is the only way in. It lists a bounded cache's entries, or else its dict."""
    info, parts = cache.cache_info(), gc.get_referents(cache)
    if info.maxsize is None:
        entries: dict[Any, Any] = next(part for part in parts if type(part) is dict)
        return reversed(entries.values())
    return iter(parts[2 : 1 + 3 * info.currsize : 3][::-1])  # key, value and type for each


def _entries(cache: Any) -> list[Any]:
    parts = gc.get_referents(cache)
    if cache.cache_info().maxsize is None:
        return list(next(part for part in parts if type(part) is dict).items())
    return [parts[n : n + 2] for n in range(1, 1 + 3 * cache.cache_info().currsize, 3)]


def _values(cache: Any) -> dict[int, Any]:
    values = list(_newest_first(cache))
    return dict(zip(map(id, values), values, strict=True))


def _may_read(node: Node) -> bool:
    for below in nodes_below([node]):
        if below.kind in _OUTSIDE and below.name.partition(".")[0] not in _READ_NOTHING:
            return True
        if any("open" in summarise(code).names for code in below.code):
            return True
        if below.kind == kinds.INERT and below.data == "environment":
            return True
    return False
