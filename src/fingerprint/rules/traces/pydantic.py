"""The members that pydantic adds to a model or a dataclass."""

from .traces import Traces

TRACES = Traces(
    # The compiled schema and what goes with it, which hold addresses.
    class_members=(
        "__pydantic_complete__",
        "__pydantic_core_schema__",
        "__pydantic_parent_namespace__",
        "__pydantic_serializer__",
        "__pydantic_setattr_handlers__",
        "__pydantic_validator__",
        "__signature__",
    ),
    field_tables=("__pydantic_fields__",),
    class_echoes=(r"__pydantic_\w+__",),
    instance_echoes=("__pydantic_fields_set__",),
)
