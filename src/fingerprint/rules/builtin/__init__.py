"""Rules for built-in data and the standard library."""

from ...hashing.registry import load_on_sight

load_on_sight("unittest", f"{__name__}.mocks")
