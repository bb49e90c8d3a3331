"""The places where a library can leave something behind in the project's code."""

from __future__ import annotations

from typing import NamedTuple

Names = tuple[str, ...]


class Traces(NamedTuple):
    # Left out of keys.
    function_attributes: Names = ()
    class_members: Names = ()
    module_variables: Names = ()
    # How the file names of the methods that it generates begin.
    generated_files: Names = ()
    # Those of them in which `__hash__` holds a number that follows the hash seed.
    seeded_hash_files: Names = ()
    # A class member that lists the fields. A class that has one counts with its annotations.
    field_tables: Names = ()
    # For diffs: patterns for the attributes that only repeat what others say.
    class_echoes: Names = ()
    instance_echoes: Names = ()
