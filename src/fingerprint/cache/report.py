"""Pickles of the first release name the warning here."""

from ..report import CacheWarning

__all__ = ["CacheWarning"]
