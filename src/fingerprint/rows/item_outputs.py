"""What a function gave for some items, and did to them, as bytes and back."""

from __future__ import annotations

import itertools
from typing import Any

from ..hashing.scalars import SCALARS
from ..origins.libraries import library_of_class
from ..pickling import values
from ..rules.reading import class_attribute, instance_dict
from ..state.anchors import found_in
from .references import KeyObjects, follow, ways_into

Edit = tuple[dict[Any, Any], list[Any]]  # the keys or attributes that were assigned, and deleted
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


def edit_between(old: Any, item: Any) -> Edit:
    """`old` is a shallow copy of the item. A name that has moved is both deleted and assigned."""
    then, now = namespace(old), namespace(item)
    in_order = iter(then)
    stayed = set(itertools.takewhile(lambda name: name in in_order, now))
    assigned = {k: v for k, v in now.items() if k not in stayed or then[k] is not v}
    return assigned, [name for name in then if name not in stayed]


def is_rebound(old: Any, item: Any) -> bool:
    """For an item whose key is as it was: whether a copy has taken the place of some part.

    A library's object may do that on its own account, as an image does when it is loaded.
    """
    if old is item or (type(item) is not dict and library_of_class(type(item))):
        return False
    then = namespace(old)
    pairs = ((then.get(name, value), value) for name, value in namespace(item).items())
    return any(a is not b and type(a) is type(b) and type(a) not in SCALARS for a, b in pairs)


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


def restored(output: bytes, items: list[Any], of_key: KeyObjects, linked: Any = None) -> Any:
    """`linked` are the edits as a link has them, with the very objects of the state."""

    def resolve(reference: Any) -> Any:
        return of_key.resolve(reference) if type(reference) is list else follow(items, reference)

    result, edits = values.loads(output[1:], resolve)
    for item, edit in zip(items, linked or edits, strict=False):
        if edit:
            for name in edit[1]:
                namespace(item).pop(name, None)
            namespace(item).update(edit[0])
    return result
