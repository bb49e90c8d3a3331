"""Cached `map`, `filter` and `from_generator` for Hugging Face datasets."""

from . import supported  # noqa: F401  (first, since it refuses a library that is too old)
from .generating import from_generator
from .patching import patch
from .steps import filter, map

__all__ = ["filter", "from_generator", "map", "patch"]
