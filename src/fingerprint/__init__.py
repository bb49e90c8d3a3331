"""Stable cache keys for tokenizers, map functions and any other object."""

from .hasher import Hasher, hash_object
from .hashing.errors import UnhashableError
from .hashing.graph import pin, unpin
from .hashing.registry import register
from .rules.code.libraries import treat_as
from .rules.files import File

__all__ = [
    "File",
    "Hasher",
    "UnhashableError",
    "hash_object",
    "pin",
    "register",
    "treat_as",
    "unpin",
]
