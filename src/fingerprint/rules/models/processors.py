"""transformers' processors, feature extractors and image processors."""

from __future__ import annotations

import enum
import functools
import inspect
import sys
from typing import Any

from ...hashing.node import Node
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..instances import described
from ..reading import class_attribute, state_of

_SAVING = frozenset(
    "_processor_class processor_class feature_extractor_type image_processor_type "
    "video_processor_type".split()
)


@rule("transformers.FeatureExtractionMixin", "transformers.ImageProcessingMixin")
def preprocessor(value: Any, scope: Scope) -> Node:
    state = state_of(value)
    # Plain values after a reload.
    state |= {name: part.value for name, part in state.items() if isinstance(part, enum.Enum)}
    return described(value, state, drop=_SAVING)


@rule("transformers.ProcessorMixin")
def processor(value: Any, scope: Scope) -> Node:
    node = preprocessor(value, scope)
    cls: type = type(value)
    if _reads_load_options(cls):
        for name, part in sorted(state_of(value).items()):
            if options := _load_options(value, part):
                node.add(f"load options of {name}", options)
    return node


def _load_options(processor: Any, tokenizer: Any) -> dict[str, Any]:
    """The options that a tokenizer was loaded with, which the processor passes to every call."""
    given = state_of(tokenizer).get("init_kwargs") if _is_tokenizer(tokenizer) else None
    if not given:
        return {}
    cls: type = type(processor)
    accepted, with_default = _call_options(cls)
    for part in state_of(processor).values():
        accepted |= frozenset(_fields(class_attribute(type(part), "valid_kwargs")))
    options = {name: given[name] for name in sorted(accepted.intersection(given))}
    for name in [name for name in options if hasattr(tokenizer, name)]:
        # The attribute is passed instead, and counts already. That it is passed matters only if
        # it overrides a default of the processor's.
        if name in with_default:
            options[name] = "the tokenizer's"
        else:
            del options[name]
    return options


def _is_tokenizer(value: Any) -> bool:
    return any(base.__name__ == "PreTrainedTokenizerBase" for base in type(value).__mro__)


@functools.lru_cache(maxsize=64)
def _reads_load_options(cls: type) -> bool:
    """Whether a method reads `init_kwargs`, or may hand the call on to a base that does."""
    names = {name for base in cls.__mro__ for name in vars(base)} - {"save_pretrained"}
    methods = [class_attribute(cls, name) for name in names]
    methods = [inspect.unwrap(method) for method in methods if inspect.isfunction(method)]
    return any(
        not {"init_kwargs", "__call__"}.isdisjoint(method.__code__.co_names)
        for method in methods
        if inspect.isfunction(method)
    )


@functools.lru_cache(maxsize=64)
def _call_options(cls: type) -> tuple[frozenset[str], frozenset[str]]:
    """The options that typed dicts beside the class declare, and those that have a default."""
    modules = [vars(sys.modules.get(base.__module__, base)) for base in cls.__mro__]
    members = [member for module in modules for member in list(module.values())]
    declared = [member for member in members if "text_kwargs" in _fields(member)]
    accepted, with_default = set[str](), set[str]()
    for table in declared:
        for modality in _fields(table).values():
            accepted.update(_fields(modality))
        for defaults in getattr(table, "_defaults", {}).values():
            with_default.update(defaults if isinstance(defaults, dict) else ())
    return frozenset(accepted), frozenset(with_default)


def _fields(table: Any) -> dict[str, Any]:
    is_typed_dict = isinstance(table, type) and issubclass(table, dict)
    return dict(getattr(table, "__annotations__", {})) if is_typed_dict else {}
