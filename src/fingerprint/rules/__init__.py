"""The built-in rules, a module per family. Importing this package registers them."""

from . import files, instances, supported
from .builtin import containers, inert, patterns, standard
from .code import classes, functions, libraries, methods, modules, wrappers

__all__ = [
    "classes",
    "containers",
    "files",
    "functions",
    "inert",
    "instances",
    "libraries",
    "methods",
    "modules",
    "patterns",
    "standard",
    "supported",
    "wrappers",
]
