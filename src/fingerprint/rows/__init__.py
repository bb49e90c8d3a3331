"""Runs a function over many units, and computes only those that are not stored.

A unit is what the function is given in one call: a row, a batch or an item. Nothing here knows
where units come from. An adapter describes them with a `Job`, a `Window` and each call's `Work`.
"""

try:
    import numpy  # noqa: F401
    import tqdm  # type: ignore[import-untyped, unused-ignore]  # noqa: F401
except ImportError as error:
    raise ImportError(f"fp.map and fp.imap need {error.name}; install the extra [map]") from error
