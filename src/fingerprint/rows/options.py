"""The options that lists, streams and dataset steps share."""

from __future__ import annotations

import dataclasses
import datetime
import operator
import re
from collections.abc import Callable, Iterable
from typing import Any, TypedDict

from ..calls.expiry import expiring
from ..calls.options import check_keep, checked_ignore, checked_store
from ..calls.trace import Fresh
from ..store.stores import Location


class Given(TypedDict, total=False):
    """As a user gives them."""

    store: Location
    ignore: Iterable[str]
    depends: Any
    version: Any
    expires: str | datetime.timedelta | None
    keep: Callable[[Any], object] | None
    rowwise: bool
    stateless: bool
    reuse: str | None
    shard: tuple[int, int] | None
    executor: Any


NAMES = frozenset(Given.__annotations__)


@dataclasses.dataclass(frozen=True)
class Options:
    store: str | None = None
    ignore: frozenset[str] = frozenset()
    depends: Any = ()
    version: Any = None
    fresh: Fresh | None = None
    keep: Callable[[Any], object] | None = None
    rowwise: bool = False
    stateless: bool = False
    reuse: str | None = None
    shard: tuple[int, int] | None = None
    executor: Any = None
    refresh: bool = False
    strict: bool = False  # store only what a hit can leave exactly as the run would


def checked(given: Given) -> Options:
    if unknown := given.keys() - NAMES:
        raise TypeError(f"there is no option {min(unknown)}=")
    check_keep(given.get("keep"))
    expires = given.get("expires")
    return Options(
        store=checked_store(given.get("store")),
        ignore=frozenset(checked_ignore(given.get("ignore", ()))),
        depends=given.get("depends", ()),
        version=given.get("version"),
        fresh=None if expires is None else expiring(expires),
        keep=given.get("keep"),
        rowwise=_flag("rowwise", given.get("rowwise")),
        stateless=_flag("stateless", given.get("stateless")),
        reuse=_key(given.get("reuse")),
        shard=_shard(given.get("shard")),
        executor=_executor(given.get("executor")),
    )


def _flag(name: str, value: Any) -> bool:
    if value not in (None, True, False):
        raise TypeError(f"{name}= takes True or False, not {value!r}")
    return bool(value)


def _key(value: Any) -> str | None:
    if value is not None and not (type(value) is str and re.fullmatch(r"\w+", value)):
        raise TypeError(f"reuse= takes the key that a message has offered, not {value!r}")
    return value


def _shard(value: Any) -> tuple[int, int] | None:
    if value is None:
        return None
    try:
        index, count = map(operator.index, value)
    except (TypeError, ValueError):
        raise TypeError(f"shard= takes two whole numbers, (index, count), not {value!r}") from None
    if not 0 <= index < count:
        raise ValueError(f"shard=(index, count) needs 0 <= index < count, not {value!r}")
    return index, count


def _executor(value: Any) -> Any:
    if value is not None and not callable(getattr(value, "submit", None)):
        raise TypeError(
            "executor= takes a Dask client or a concurrent.futures.Executor, "
            f"not {type(value).__name__}"
        )
    return value


def even_bounds(total: int, count: int) -> list[int]:
    """Where each of `count` contiguous parts starts, and where the last one stops."""
    share, longer = divmod(total, count)
    return [share * index + min(index, longer) for index in range(count + 1)]


def part_of(total: int, shard: tuple[int, int] | None, batch_size: int = 1) -> range:
    """The rows of a shard. It holds whole batches, so that they are those of the whole step."""
    index, count = shard or (0, 1)
    bounds = even_bounds(-(-total // batch_size), count)
    return range(total)[bounds[index] * batch_size : bounds[index + 1] * batch_size]
