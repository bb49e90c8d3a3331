"""What a call or a unit did to the global generators, in a form that a hit can repeat.

A record has an item for each generator: its library, the kind of use, and then

- for "incidental", the draws, each as a function, its arguments and a count;
- for "seeded", the seed or None, and the advance from there;
- for "drawn", a digest of the starting state, and the advance from there;
- for "mixed", nothing, since no hit can stand in for it.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

from xxhash import xxh3_64_intdigest

from . import draw_hooks, ledger
from .ledger import Account, Usage, Use
from .twisters import Twister, load

Item = tuple[Any, ...]
Record = tuple[Item, ...]

INCIDENTAL, SEEDED, DRAWN, MIXED = (use.value for use in Use)


def record_of(account: Account, trusted: Iterable[Use] = tuple(Use)) -> Record:
    """Uses that are not `trusted` count as mixed."""
    items: list[Item] = []
    with ledger.lock:
        for library, usage in account.usages.items():
            twister, use = ledger.twisters[library], use_of(usage)
            if use is Use.INCIDENTAL:
                items.append((library, INCIDENTAL, tuple(usage.draws)))
            elif use and use in trusted and use is not Use.MIXED and twister.is_known:
                items.append((library, use.value, *_origin_and_advance(twister, usage, use)))
            elif use:
                items.append((library, MIXED))
    return tuple(items)


def use_of(usage: Usage) -> Use | None:
    """None for code that seeded the generator, and then put it back as it was."""
    if usage.use is Use.SEEDED and usage.was_set:
        return None if usage.end == usage.start else Use.DRAWN
    return usage.use


def _origin_and_advance(twister: Twister, usage: Usage, use: Use) -> tuple[Any, Any]:
    if use is Use.DRAWN:
        return xxh3_64_intdigest(usage.start), twister.advance_between(usage.start, usage.end)
    if usage.seed is None:
        return None, (0, usage.end)
    return usage.seed, twister.advance_between(twister.seeded(usage.seed), usage.end)


def misfit(records: Iterable[Record]) -> str:
    """A library whose generator keeps these from being repeated now, in this order, if any."""
    states: dict[str, bytes] = {}
    for record in records:
        for item in record:
            library, use = str(item[0]), item[1]
            twister = _twister(library, needed=use == SEEDED)
            if use == INCIDENTAL and (twister is None or not twister.is_known):
                continue
            if use == MIXED or twister is None or not twister.is_known:
                return library
            with ledger.lock:
                state = states.get(library) or twister.read()
                if use == DRAWN and xxh3_64_intdigest(state) != item[2]:
                    return library
                states[library] = _after(twister, state, item)
    return ""


def _twister(library: str, needed: bool = False) -> Twister | None:
    """Code that seeds a generator has imported its library, and later code may rely on the seed."""
    if library in ledger.twisters:
        return ledger.twisters[library]
    return ledger.follow(library) if not needed or load(library) else None


def _after(twister: Twister, state: bytes, item: Item) -> bytes:
    if item[1] == INCIDENTAL:
        twister.spare.write(state)
        for draw in item[2]:
            _draw(twister.spare, *draw)
        return twister.spare.read()
    if item[1] == SEEDED and item[2] is not None:
        state = twister.seeded(item[2])
    return twister.advanced(state, item[3])


def _draw(twister: Twister, name: str, args: Iterable[Any], count: int) -> None:
    owner = twister if name == draw_hooks.SEED_LOADER else twister.generator
    for _ in range(count):
        getattr(owner, name)(*args)


def repeat(record: Record) -> None:
    """For a record that fits. The calls around this one hear of it as they would of the run."""
    for item in record:
        library, use = item[:2]
        if twister := _twister(library, needed=use == SEEDED):
            _repeat(twister, item)


def _repeat(twister: Twister, item: Item) -> None:
    with ledger.lock:
        if item[1] == INCIDENTAL:
            for name, args, count in item[2]:
                draw = functools.partial(_draw, twister, name, args, count)
                ledger.book(twister, draw, (name, tuple(args), count))
            return
        if item[1] == SEEDED:
            ledger.seeding(twister, item[2])
        ledger.book(twister, lambda: twister.write(_after(twister, twister.last, item)))
