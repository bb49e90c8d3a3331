"""Cached `map`, `filter` and `from_generator` for Hugging Face datasets."""

from .generating import from_generator
from .patching import patch
from .steps import filter, map

__all__ = ["filter", "from_generator", "map", "patch"]
