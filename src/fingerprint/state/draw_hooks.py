"""Tells the ledger of seeds, of incidental draws, and of who draws among concurrent units.

Seeds and the retries of libraries are rare, so their hooks stay. A stand-in makes a draw many times
slower, so the functions that draw have one only while some running code needs it.
"""

from __future__ import annotations

import contextlib
import functools
import importlib._bootstrap
import numbers
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from types import FrameType, FunctionType, ModuleType
from typing import Any

from ..bytecode.summary import summarise
from ..inputs.entries import on_entry
from ..inputs.taps import StandIn, wrap
from . import ledger
from .jitter import RETRIES, is_jitter
from .twisters import MODULES, Twister

SEED_LOADER = "seed_loader"
# Those that can make a delay, and that a hit can call again.
_DELAYS = frozenset(
    "betavariate expovariate exponential gauss normal normalvariate rand randint random "
    "random_sample randrange triangular uniform".split()
)
_LONGEST_SEED = 100
_own = object.__getattribute__  # a stand-in gives the attributes of its original


class _Tap(StandIn):
    """Takes the place of a function of `random` or `numpy.random`."""

    __slots__ = ("_about",)

    def __init__(self, original: Any, twister: Twister, name: str) -> None:
        super().__init__(original, lambda reporter, arguments: None)
        self._about = original, twister, name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        original, twister, name = _own(self, "_about")
        if not ledger.accounts:
            return original(*args, **kwargs)
        incidental = None
        if name in _DELAYS and not kwargs and {int, float}.issuperset(map(type, args)):
            if is_jitter(sys._getframe(1), self):
                incidental = ("random", (), 1) if _is_one_float(name, args) else (name, args, 1)
        if not incidental and not _concurrent:
            return original(*args, **kwargs)
        return ledger.book(twister, lambda: original(*args, **kwargs), incidental)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self


def _is_one_float(name: str, args: tuple[Any, ...]) -> bool:
    """Whether it draws as `random()` does, so that many such calls are recorded as one count."""
    return name == "uniform" and len(args) == 2


class _NumpySetter(_Tap):
    """For `seed` and `set_state`, which are native, so that `on_entry` cannot hear them."""

    __slots__ = ()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        original, twister, name = _own(self, "_about")
        if not ledger.accounts:
            return original(*args, **kwargs)
        with ledger.lock:
            if name == "seed":
                _seeding(twister, args[0] if args else kwargs.get("seed"))
            else:
                ledger.setting(twister)
            return ledger.book(twister, lambda: original(*args, **kwargs))


def _seeding(twister: Twister, seed: Any) -> None:
    if seed is not None:  # which stands for the system's own source
        ledger.seeding(twister, _to_keep(seed, twister.library))


def _to_keep(seed: Any, library: str) -> int | str | None:
    """A short seed makes a record short. Without it, the record holds the whole state."""
    if isinstance(seed, numbers.Integral):
        return int(seed) if 0 <= int(seed) < 2 ** (32 if library == "numpy" else 64) else None
    is_text = type(seed) is str and library == "random"
    return seed if is_text and len(seed) < _LONGEST_SEED else None


_taps: dict[int, _Tap] = {}  # by the id of the original, which each keeps alive


def _tap_of(value: Any) -> _Tap | None:
    return value if issubclass(type(value), _Tap) else _taps.get(id(value))


def untapped(value: Any) -> Any:
    """A variable that has gained or lost a stand-in holds what it held."""
    return value._original if issubclass(type(value), _Tap) else value


def _make_taps(twister: Twister, module: ModuleType) -> None:
    for name, value in list(vars(module).items()):
        is_method = type(value).__name__.endswith("method")
        if is_method and getattr(value, "__self__", None) is twister.generator:
            if name not in ("getstate", "get_state", "set_state"):
                _taps.setdefault(id(value), _Tap(value, twister, name))


def _follow_random(module: ModuleType) -> None:
    twister = ledger.follow("random")
    assert twister

    def seeding(frame: FrameType) -> None:
        if ledger.accounts and frame.f_locals["self"] is twister.generator:
            _seeding(twister, frame.f_locals["a"])

    def setting(frame: FrameType) -> None:
        if ledger.accounts and frame.f_locals["self"] is twister.generator:
            ledger.setting(twister)

    _make_taps(twister, module)
    on_entry(random.Random.seed, seeding)
    on_entry(random.Random.setstate, setting)


def _follow_numpy(module: ModuleType) -> None:
    if twister := ledger.follow("numpy"):
        _make_taps(twister, module)
        for name in ("seed", "set_state"):
            original = vars(module)[name]
            vars(module)[name] = _taps[id(original)] = _NumpySetter(original, twister, name)
        for taps in list(_in_use):
            taps.cover(vars(module))


def _follow_torch(module: ModuleType) -> None:
    twister = ledger.follow("torch")
    if twister is None:
        return

    def seeding(frame: FrameType) -> None:
        if ledger.accounts:
            _seeding(twister, frame.f_locals.get("seed"))

    def setting(frame: FrameType) -> None:
        if ledger.accounts:
            ledger.setting(twister)

    on_entry(module.random.manual_seed, seeding)
    on_entry(module.random.set_rng_state, setting)

    @wrap(module.utils.data.dataloader._BaseDataLoaderIter, "__init__")
    def start(method: Callable[..., None], iterator: Any, loader: Any) -> None:
        # It draws a seed for workers, even if it has none. These samplers draw later, if at all.
        data = module.utils.data
        sampler = loader._index_sampler
        sampler = sampler.sampler if type(sampler) is data.BatchSampler else sampler
        lazy = data.SequentialSampler, data.RandomSampler, data.dataloader._InfiniteConstantSampler
        is_idle = loader.num_workers == 0 and loader.generator is None and type(sampler) in lazy
        if is_idle and not isinstance(loader.dataset, data.IterDataPipe):
            ledger.book(twister, lambda: method(iterator, loader), (SEED_LOADER, (), 1))
        else:
            method(iterator, loader)


class _TappedRandom(ModuleType):
    """The module `random`, for a library that spaces out its retries."""

    def __getattr__(self, name: str) -> Any:
        value = getattr(random, name)
        return _tap_of(value) or value


def _follow_retries(module: ModuleType) -> None:
    found = vars(module).get("random")
    if found is random:
        vars(module)["random"] = _TappedRandom("random")
    elif tap := _tap_of(found):
        vars(module)["random"] = tap


def _follow_botocore(module: ModuleType) -> None:
    def delaying(frame: FrameType) -> None:
        backoff = frame.f_locals["self"]
        if tap := _tap_of(getattr(backoff, "_random", None)):
            backoff._random = tap

    on_entry(module.ExponentialBackoff.delay_amount, delaying)


# In this order: the first makes the stand-ins that the others use.
_waiting: dict[str, Callable[[ModuleType], None]] = {
    "random": _follow_random,
    "numpy.random": _follow_numpy,
    "torch": _follow_torch,
    **dict.fromkeys(RETRIES, _follow_retries),
    "botocore.retries.standard": _follow_botocore,
}


def _follow(name: str) -> None:
    module = sys.modules.get(name)
    if module and not getattr(getattr(module, "__spec__", None), "_initializing", False):
        with ledger.lock:
            if follow := _waiting.pop(name, None):
                # In a version that lacks something, its draws count as any others.
                with contextlib.suppress(AttributeError):
                    follow(module)


def _import_ending(frame: FrameType) -> None:
    if (name := frame.f_locals["self"].name) in _waiting:
        _follow(name)


@functools.cache
def install() -> None:
    _follow("random")
    on_entry(importlib._bootstrap._ModuleLock.release, _import_ending)  # type: ignore[attr-defined]
    for name in list(_waiting):
        _follow(name)


_in_use: set[Taps] = set()
_concurrent: set[Taps] = set()
_users: Counter[tuple[int, str]] = Counter()  # of each variable that holds a stand-in


class Taps:
    """Stand-ins for the functions that draw, until `remove`.

    Concurrent units need them for all. Other code needs them for those it names, if it may sleep.
    """

    def __init__(self, functions: Iterable[FunctionType], concurrent: bool) -> None:
        install()
        summaries = [(f.__globals__, summarise(f.__code__)) for f in functions]
        names = {name for _, summary in summaries for name in summary.names}
        self._concurrent = concurrent
        self._may_sleep = "sleep" in names
        self._delays = _DELAYS & names if self._may_sleep else frozenset()
        self._covered: list[tuple[dict[str, Any], str]] = []
        with ledger.lock:
            _in_use.add(self)
            if concurrent:
                _concurrent.add(self)
            for module in MODULES["random"], MODULES["numpy"]:
                if module not in _waiting:
                    self.cover(vars(sys.modules[module]))
            for namespace, summary in summaries:  # from random import uniform
                self._cover(namespace, summary.globals)

    def cover(self, namespace: dict[str, Any]) -> None:
        self._cover(namespace, list(namespace) if self._concurrent else self._delays)

    def _cover(self, namespace: dict[str, Any], names: Iterable[str]) -> None:
        for name in names:
            value = namespace.get(name)
            if (tap := _tap_of(value)) is None:
                continue
            if type(tap) is _NumpySetter:
                namespace[name] = tap
            elif self._concurrent or (self._may_sleep and _own(tap, "_about")[2] in _DELAYS):
                namespace[name] = tap
                _users[id(namespace), name] += 1
                self._covered.append((namespace, name))

    def remove(self) -> None:
        with ledger.lock:
            _in_use.discard(self)
            _concurrent.discard(self)
            while self._covered:
                namespace, name = self._covered.pop()
                _users[id(namespace), name] -= 1
                if not _users[id(namespace), name]:
                    del _users[id(namespace), name]
                    if type(value := namespace.get(name)) is _Tap:
                        namespace[name] = value._original
