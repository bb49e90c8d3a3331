"""The environment variables that steer the cache. They are read anew for every call."""

from __future__ import annotations

import os

from . import quantities

_IN_BYTES = os.supports_bytes_environ


def setting(variable: str) -> str:
    """Empty if it is not set."""
    # `os.environ.get` raises twice inside for an unset variable, which adds up over a hit.
    table = getattr(os.environ, "_data", None)
    if table is not None and (variable.encode() if _IN_BYTES else variable) not in table:
        return ""
    return os.environ.get(variable, "")


def switched_on(variable: str) -> bool:
    return setting(variable).lower() not in ("", "0", "false", "no", "off")


def secret() -> bytes | None:
    text = setting("FINGERPRINT_SECRET")
    return os.fsencode(text) if text else None


def max_size() -> int | None:
    text = setting("FINGERPRINT_MAX_SIZE")
    try:
        return quantities.size(text) if text else None
    except ValueError as error:
        raise ValueError(f"FINGERPRINT_MAX_SIZE: {error}") from None


def verified_share() -> float:
    text = setting("FINGERPRINT_VERIFY")
    try:
        share = float(text) if text else 0.0
    except ValueError:
        share = -1.0
    if not 0 <= share <= 1:
        raise ValueError(
            f"FINGERPRINT_VERIFY: expected a share from 0 to 1, such as 0.01, not {text!r}"
        )
    return share
