"""Objects that change as they are used: random generators, iterators and estimators."""

from __future__ import annotations

import ctypes
import os
import pickle
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from .reading import ABSENT, class_attribute


class Handle(NamedTuple):
    get: Callable[[Any], Any]
    set: Callable[[Any, Any], Any]


def _get_bits(bits: Any) -> Any:
    return bits.state, getattr(bits._seed_seq, "n_children_spawned", 0)


def _set_bits(bits: Any, state: Any) -> None:
    """`spawn` leaves the stream as it is, and counts its children."""
    bits.state, children = state
    if missing := children - _get_bits(bits)[1]:
        bits._seed_seq.spawn(missing)


_RANDOM = Handle(lambda rng: rng.getstate(), lambda rng, state: rng.setstate(state))
_BITS = Handle(_get_bits, _set_bits)
_HANDLES = {
    "random.Random": _RANDOM,
    "random.SystemRandom": None,
    "numpy.BitGenerator": _BITS,
    "numpy.Generator": Handle(
        lambda rng: _get_bits(rng.bit_generator),
        lambda rng, state: _set_bits(rng.bit_generator, state),
    ),
    "numpy.RandomState": Handle(
        lambda rng: rng.get_state(legacy=False), lambda rng, state: rng.set_state(state)
    ),
    "torch.Generator": Handle(lambda rng: rng.get_state(), lambda rng, state: rng.set_state(state)),
}

# For each library: the module that holds its global generator, and the generator's name there.
_GLOBAL = {
    "random": ("random", "_inst"),
    "numpy": ("numpy.random.mtrand", "_rand"),
    "torch": ("torch", "default_generator"),
}
# Functions that seed global generators, by package and name.
_SEEDERS = {
    ("random", "seed"): {"random"},
    ("numpy", "seed"): {"numpy"},
    ("torch", "manual_seed"): {"torch"},
    ("accelerate", "set_seed"): set(_GLOBAL),
    ("transformers", "set_seed"): set(_GLOBAL),
    ("lightning", "seed_everything"): set(_GLOBAL),
    ("pytorch_lightning", "seed_everything"): set(_GLOBAL),
}
# What draws from the system's own source, which no seed decides, besides all of `secrets`.
_UNSEEDED = {
    "uuid": {"uuid1", "uuid4", "uuid6", "uuid7"},
    "os": {"urandom"},
    os.name: {"urandom"},
    "random": {"SystemRandom"},
}
# scikit-learn's protocol, which many libraries follow. Such a call is taken to change its object.
LEARNING = frozenset({"fit", "fit_predict", "fit_transform", "partial_fit"})


def handle_of(cls: type) -> Handle | None:
    for base in cls.__mro__:
        name = f"{str(base.__module__).partition('.')[0]}.{base.__name__}"
        if name in _HANDLES:
            return _HANDLES[name]
    return None


def moves_when_used(cls: type) -> bool:
    return class_attribute(cls, "__next__") is not ABSENT or handle_of(cls) is not None


def next_and_step(counter: Any) -> tuple[int, int] | None:
    """Of an `itertools.count` of integers. Since 3.14, only its text tells them."""
    shown = re.fullmatch(r"count\((-?\d+)(?:, (-?[1-9]\d*))?\)", repr(counter))
    return (int(shown[1]), int(shown[2] or 1)) if shown else None


def global_generators() -> dict[str, Any]:
    """Those of the libraries that are loaded."""
    found = {}
    for library, (module, name) in _GLOBAL.items():
        if module in sys.modules and (generator := vars(sys.modules[module]).get(name)) is not None:
            found[library] = generator
    return found


def position(library: str, generator: Any) -> Any:
    """A value that is equal for as long as a global generator stands still. It is quick to get."""
    if library == "random":
        return generator.getstate()
    if library == "torch":
        state = generator.get_state()
        return ctypes.string_at(state.data_ptr(), state.nbytes)
    return pickle.dumps(generator.get_state(legacy=False))


def seeded_by(package: str, name: str) -> set[str]:
    return _SEEDERS.get((package, name), set())


def draws_from_the_system(package: str, name: str) -> bool:
    if package == "secrets":
        return name != "compare_digest"
    return name in _UNSEEDED.get(package, ())
