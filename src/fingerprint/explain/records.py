"""Snapshots that the first release pickled name their parts here."""

from .flat import FlatNode as Record
from .flat import Leaf

__all__ = ["Leaf", "Record"]
