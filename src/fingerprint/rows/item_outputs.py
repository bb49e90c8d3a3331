"""What a function gave for some items, and did to them, as bytes and back."""

from __future__ import annotations

from typing import Any

from ..hashing.scalars import SCALARS
from ..pickling import values
from ..rules.reading import class_attribute, instance_dict
from ..state.anchors import found_in
from .references import KeyObjects, follow, ways_into

EDITED = b"e"  # begins an output with references, or with edits to the items. No pickle does


def namespace(item: Any) -> Any:
    return item if type(item) is dict else instance_dict(item)


def shallow_copy(item: Any) -> Any:
    """Of a dict or a plain instance. Any other item stands for itself."""
    cls = type(item)
    if cls is dict:
        return item.copy()
    is_plain = class_attribute(cls, "__new__") is object.__new__ and not hasattr(cls, "__del__")
    if not is_plain or type(instance_dict(item)) is not dict or not hasattr(item, "__dict__"):
        return item
    twin = object.__new__(cls)
    instance_dict(twin).update(instance_dict(item))  # type: ignore[attr-defined]
    return twin


def output_of(
    result: Any, items: list[Any], before: list[Any], edits: list[Any], of_key: KeyObjects
) -> tuple[bytes, bool]:
    """With whether it refers to objects of the key."""
    value, has_edits = (result, edits), any(edits)
    references: dict[int, Any] = {}
    if has_edits or type(result) not in SCALARS:
        ways = ways_into(items, before)
        for ident in found_in(value, ways, of_key.by_id) if ways or of_key.by_id else ():
            references[ident] = ways.get(ident) or of_key.reference(ident)
    if not references and not has_edits:
        return values.dumps(result), False
    data = values.dumps(value, lambda obj: references.get(id(obj)))
    return EDITED + data, list in map(type, references.values())


def restored(output: bytes, items: list[Any], of_key: KeyObjects) -> Any:
    def resolve(reference: Any) -> Any:
        return of_key.resolve(reference) if type(reference) is list else follow(items, reference)

    result, edits = values.loads(output[1:], resolve)
    for item, edit in zip(items, edits, strict=False):
        if edit:
            namespace(item).update(edit[0])
            for name in edit[1]:
                namespace(item).pop(name, None)
    return result
