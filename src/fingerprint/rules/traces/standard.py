"""What dataclasses, named tuples and `inspect` leave behind."""

from .traces import Traces

TRACES = Traces(
    function_attributes=("__signature__", "__text_signature__"),
    generated_files=("<string", "<generated"),
    field_tables=("__dataclass_fields__",),
    class_echoes=("__match_args__", r"__dataclass_\w+__", r"_field\w*"),
)
