"""Cached `map`, `filter` and `from_generator` for Hugging Face datasets."""

from .patching import patch
from .steps import filter, from_generator, map

__all__ = ["filter", "from_generator", "map", "patch"]
