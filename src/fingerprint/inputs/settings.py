"""The settings of libraries that change results, and that no argument carries."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import re
import sys
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

_DECIMAL_DEFAULT = (
    28,  # prec
    "ROUND_HALF_EVEN",
    -999999,  # Emin
    999999,  # Emax
    1,  # capitals
    0,  # clamp
    ["DivisionByZero", "InvalidOperation", "Overflow"],
)


def _decimal(decimal: Any) -> Any:
    context = decimal.getcontext()
    traps = sorted(signal.__name__ for signal, on in context.traps.items() if on)
    limits = context.prec, context.rounding, context.Emin, context.Emax
    found = (*limits, context.capitals, context.clamp, traps)
    return None if found == _DECIMAL_DEFAULT else found


def _default_dtype(torch: Any) -> Any:
    dtype = torch.get_default_dtype()
    return None if dtype is torch.float32 else str(dtype)


def _autocast(torch: Any) -> Any:
    if not hasattr(torch, "get_autocast_dtype"):  # before 2.4
        cpu = torch.is_autocast_cpu_enabled() and torch.get_autocast_cpu_dtype()
        cuda = torch.is_autocast_enabled() and torch.get_autocast_gpu_dtype()
        return [(n, str(dtype)) for n, dtype in (("cpu", cpu), ("cuda", cuda)) if dtype] or None
    devices = filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps", "xpu"))
    return [(device, str(torch.get_autocast_dtype(device))) for device in devices] or None


def _sklearn(sklearn: Any) -> Any:
    defaults, found = sklearn._config._global_config, sklearn.get_config()
    return sorted((name, value) for name, value in found.items() if value != defaults[name]) or None


def _cut_off_images(module: Any) -> Any:
    return bool(module.LOAD_TRUNCATED_IMAGES) or None


class Setting(NamedTuple):
    module: str
    distribution: str
    read: Callable[[Any], Any]  # None for the default, so that a check need import nothing

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]


# A record holds these names.
SETTINGS = {
    "decimal context": Setting("decimal", "decimal", _decimal),
    "command line": Setting("sys", "sys", lambda sys: sys.argv[1:] or None),
    "torch default dtype": Setting("torch", "torch", _default_dtype),
    "torch autocast": Setting("torch", "torch", _autocast),
    "scikit-learn configuration": Setting("sklearn", "scikit-learn", _sklearn),
    "Pillow's LOAD_TRUNCATED_IMAGES": Setting("PIL.ImageFile", "pillow", _cut_off_images),
}

_frozen: contextvars.ContextVar[dict[str, Any] | None] = contextvars.ContextVar(
    "settings", default=None
)


def current(name: str) -> Any:
    frozen = _frozen.get()
    return _read(SETTINGS[name]) if frozen is None else frozen[name]


def _read(setting: Setting) -> Any:
    module = sys.modules.get(setting.module)
    try:
        return None if module is None else setting.read(module)
    except AttributeError:  # another thread is still importing it
        return None


def snapshot() -> dict[str, Any]:
    return {name: _read(setting) for name, setting in SETTINGS.items()}


@contextlib.contextmanager
def settings_here() -> Iterator[None]:
    """Some settings belong to a thread. `asyncio.to_thread` in this block checks this one's."""
    token = _frozen.set(snapshot())
    try:
        yield
    finally:
        _frozen.reset(token)


def used_by(libraries: Collection[str]) -> list[str]:
    """The settings that code which uses these distributions or top-level modules may depend on."""
    return [
        name
        for name, setting in SETTINGS.items()
        if setting.package in sys.modules
        and any(_leads_to(library, setting) for library in libraries)
    ]


@functools.cache
def _leads_to(library: str, setting: Setting) -> bool:
    if library == setting.package or library.lower() == setting.distribution:
        return True
    if setting.module in sys.stdlib_module_names:
        return False
    import importlib.metadata

    try:
        requirements = importlib.metadata.requires(library) or ()
    except (importlib.metadata.PackageNotFoundError, ValueError):
        return False
    # What a library needs only for its tests or its docs is no part of what it does.
    wanted = rf"{setting.distribution}(?![\w-])(?!.*extra == .(test|dev|doc|all|quality|bench))"
    return any(re.match(wanted, requirement, re.IGNORECASE) for requirement in requirements)
