"""The global random generators, which are in no key, since an unseeded one would never hit."""

from __future__ import annotations

from typing import Any

from xxhash import xxh3_64_hexdigest

from ..hashing.scalars import encode
from ..rules.generators import global_generators, handle_of, position, seeded_by
from .chance import library_names
from .survey import Survey

# Where the last call that seeded each generator left it.
_left: dict[str, Any] = {}


class Draws:
    """Made before the call."""

    def __init__(self) -> None:
        self._before = {name: position(name, found) for name, found in global_generators().items()}

    def moved(self) -> list[str]:
        now = global_generators()
        return [name for name, old in self._before.items() if position(name, now[name]) != old]

    def maybe_seeded_again(self, survey: Survey) -> list[str]:
        """A call that seeds as the last one did ends where it began, and seems to do nothing."""
        same = [name for name, old in self._before.items() if _left and _left.get(name) == old]
        return sorted(seeded(survey).intersection(same)) if same else []


def seeded(survey: Survey) -> set[str]:
    """The libraries whose generators the project's code may seed."""
    return {library for found in library_names(survey.functions) for library in seeded_by(*found)}


def judge(moved: list[str], survey: Survey) -> tuple[dict[str, Any], list[str]]:
    """The states of the generators that the project's code seeds, and the names of the others.

    Libraries draw from `random` on their own account, to space out retries, so that one is named
    only if the project's code uses it.
    """
    generators, states = global_generators(), {}
    for name in seeded(survey).intersection(moved):
        if handle := handle_of(type(generators[name])):
            states[name] = handle.get(generators[name])
            _left[name] = position(name, generators[name])
    packages = {package for package, _ in library_names(survey.functions)}
    unseeded = [name for name in moved if name not in states]
    return states, [name for name in unseeded if name != "random" or name in packages]


def restore(states: dict[str, Any]) -> None:
    generators = global_generators()
    for name in states.keys() & generators.keys():
        if handle := handle_of(type(generators[name])):
            handle.set(generators[name], states[name])
            _left[name] = position(name, generators[name])


def digest_of(library: str) -> str:
    generator = global_generators().get(library)
    return "" if generator is None else xxh3_64_hexdigest(encode(position(library, generator)))
