"""The built-in rules, a module per family. Importing this package registers them."""

from . import files, instances, leftovers, orders, supported
from .builtin import containers, inert, native, patterns, standard
from .code import classes, functions, libraries, methods, modules, wrappers

__all__ = [
    "classes",
    "containers",
    "files",
    "functions",
    "inert",
    "instances",
    "leftovers",
    "libraries",
    "methods",
    "modules",
    "native",
    "orders",
    "patterns",
    "standard",
    "supported",
    "wrappers",
]
