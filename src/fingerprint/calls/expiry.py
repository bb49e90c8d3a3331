"""The option `expires`."""

from __future__ import annotations

import datetime
import functools
import time
from typing import Any

from ..store import quantities
from ..store.entry import Header
from .trace import Fresh


def expiring(expires: str | datetime.timedelta) -> Fresh:
    """A test of an entry's header, which can be pickled."""
    return functools.partial(_is_younger, _seconds(expires))


def _seconds(expires: Any) -> float:
    if isinstance(expires, str):
        try:
            return quantities.age(expires)
        except ValueError as error:
            raise ValueError(f"expires=: {error}") from None
    if not isinstance(expires, datetime.timedelta):
        raise TypeError(f"expires= takes an age such as '7d', or a timedelta, not {expires!r}")
    if expires < datetime.timedelta(0):
        raise ValueError(f"expires= takes no negative age, such as {expires!r}")
    return expires.total_seconds()


def _is_younger(seconds: float, header: Header) -> bool:
    return bool(time.time() - header["created"] < seconds)
