"""Reads the fields that a Cython class keeps from Python, as its source declares them."""

from __future__ import annotations

import ctypes
import gc
from collections.abc import Sequence
from typing import Any

from ..hashing.errors import UnhashableError

POINTER, INT = ctypes.c_void_p, ctypes.c_int
# Runs of fields: a C type, and names with spaces between.
Declaration = Sequence[tuple[Any, str]]


class Fields:
    """A copy of the part of an object that belongs to the class named `base`."""

    def __init__(self, obj: Any, base: str, declaration: Declaration) -> None:
        head = ("head", ctypes.c_char * object.__basicsize__)
        fields = [(name, kind) for kind, names in declaration for name in names.split()]
        layout: Any = type(base, (ctypes.Structure,), {"_fields_": [head, *fields]})
        size = [cls.__basicsize__ for cls in type(obj).__mro__ if cls.__name__ == base][-1]
        if size != ctypes.sizeof(layout):
            raise UnhashableError("this version of its library lays it out in an unknown way")
        self._copy = layout.from_buffer_copy(ctypes.string_at(id(obj), size))
        self._held = {id(part): part for part in gc.get_referents(obj)}

    def number(self, name: str) -> int:
        return int(getattr(self._copy, name))

    def held(self, name: str) -> Any:
        """The address is looked up among the object's referents, so a wrong one only raises."""
        return self._held[self.number(name)]
