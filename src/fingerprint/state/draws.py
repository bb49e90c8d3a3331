"""What a whole call does to the global random generators.

They are in no key, since an unseeded one would never hit. A hit repeats incidental draws and seeds,
and advances a generator that starts as it did. If one starts elsewhere, a cached function's entry
serves with a warning, and a step's does not serve.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

from xxhash import xxh3_64_hexdigest

from ..hashing.scalars import encode
from ..inputs.context import Listener
from ..rules.generators import global_generators, handle_of, position, seeded_by
from . import draw_hooks, draw_records, ledger
from .chance import library_names
from .draw_records import DRAWN, SEEDED, Item
from .keyed import KeyedState
from .ledger import Account, Use
from .survey import Survey

_FIELD = "drawn"  # in an entry's record of state

# Where the last call that seeded each generator left it.
_left: dict[str, bytes] = {}


class Draws:
    """Made before the call, and closed after it."""

    def __init__(self, keyed: KeyedState | None = None, is_step: bool = False) -> None:
        self._is_step, self._account = is_step, Account()
        draw_hooks.install()
        self._taps = keyed and draw_hooks.Taps(keyed.survey.functions, concurrent=False)
        ledger.settle()
        self._before = {library: twister.last for library, twister in ledger.twisters.items()}
        ledger.accounts.add(self._account)
        weakref.finalize(self, ledger.accounts.discard, self._account)  # if it is never closed

    def only_under(self, watch: Listener) -> None:
        """Leave out the seeds and retries of calls beside this one. A step's units are all its."""
        if not self._is_step:
            self._account.watch = watch

    def close(self) -> None:
        ledger.settle()
        ledger.accounts.discard(self._account)
        if self._taps:
            self._taps.remove()

    def moved(self) -> list[str]:
        """The libraries whose generators it seeded or drew from, other than incidentally."""
        ledger.settle()
        return [
            library
            for library, usage in list(self._account.usages.items())
            if (use := draw_records.use_of(usage)) is Use.SEEDED
            or (use is not Use.INCIDENTAL and usage.end != usage.start)
        ]

    def unaccounted(self) -> list[str]:
        """Those of `moved` for which `fields` does not make every hit equal to a run."""
        return [] if self._is_step else self.drawn()

    def drawn(self) -> list[str]:
        """Those of `moved` whose values depend on where the generator stood."""
        moved = self.moved()
        items = draw_records.record_of(self._account) if moved else ()
        repeated = {item[0] for item in items if item[1] == SEEDED}
        return [library for library in moved if library not in repeated]

    def fields(self) -> dict[str, Any]:
        """For the entry's record of state, as JSON."""
        items = draw_records.record_of(self._account)
        return {_FIELD: [_with_head(item, bytes.hex) for item in items]} if items else {}

    def maybe_seeded_again(self, survey: Survey) -> list[str]:
        """A call that seeds unseen, as the last one did, ends where it began."""
        unused = self._before.keys() - self._account.usages.keys()
        same = [name for name in unused if _left.get(name) == self._before[name]]
        return sorted(seeded(survey).intersection(same)) if same else []


def _with_head(item: Item, convert: Any) -> list[Any]:
    if item[1] in (SEEDED, DRAWN):
        turns, head = item[3]
        return [*item[:3], [turns, convert(head)]]
    return list(item)


def _items(record: dict[str, Any]) -> list[Item]:
    return [tuple(_with_head(item, bytes.fromhex)) for item in record.get(_FIELD, ())]


def objections(record: dict[str, Any], is_step: bool) -> Iterator[str]:
    """Why an entry with this record of state does not serve."""
    items = [item for item in _items(record) if is_step or item[1] == SEEDED]
    for item in items:
        if library := draw_records.misfit([(item,)]):
            yield f"it draws from the global generator of {library}, which is in another state"


def repeat(record: dict[str, Any]) -> None:
    """Leave the generators as a run would, for an entry that serves."""
    for item in _items(record):
        if not draw_records.misfit([(item,)]):
            draw_records.repeat((item,))


def seeded(survey: Survey) -> set[str]:
    """The libraries whose generators the project's code may seed."""
    return {library for found in library_names(survey.functions) for library in seeded_by(*found)}


def judge(moved: list[str], survey: Survey) -> tuple[dict[str, Any], list[str]]:
    """The states of the generators that the project's code seeds, and the names of the others.

    Libraries draw from `random` on their own account, so that one is named only if the project's
    code uses it.
    """
    generators, states = global_generators(), {}
    for name in seeded(survey).intersection(moved):
        if handle := handle_of(type(generators[name])):
            states[name] = handle.get(generators[name])
            _left[name] = ledger.twisters[name].read()
    packages = {package for package, _ in library_names(survey.functions)}
    unseeded = [name for name in moved if name not in states]
    return states, [name for name in unseeded if name != "random" or name in packages]


def restore(states: dict[str, Any]) -> None:
    """The calls around this one hear of it as of a seed."""
    for name, state in states.items():
        if (twister := ledger.follow(name)) and (handle := handle_of(type(twister.generator))):
            with ledger.lock:
                if twister.is_known:
                    handle.set(twister.spare.generator, state)
                    draw_records.repeat(((name, SEEDED, None, (0, twister.spare.read())),))
                else:
                    handle.set(twister.generator, state)
                _left[name] = twister.read()


def digest_of(library: str) -> str:
    generator = global_generators().get(library)
    return "" if generator is None else xxh3_64_hexdigest(encode(position(library, generator)))
