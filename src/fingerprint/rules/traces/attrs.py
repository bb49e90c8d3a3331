"""The members that attrs adds to a class."""

from .traces import Traces

TRACES = Traces(
    generated_files=("<attrs",),
    seeded_hash_files=("<attrs",),
    field_tables=("__attrs_attrs__",),
    class_echoes=("__attrs_props__", "__attrs_attrs__"),
)
