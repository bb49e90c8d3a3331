"""transformers models, configs and pipelines."""

from __future__ import annotations

from typing import Any

from ...hashing.node import Node
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..instances import described
from ..reading import class_attribute, state_of

_LOADING = frozenset(
    "name_or_path _name_or_path _commit_hash transformers_version _weight_conversions "
    "_use_kernels _kernels_mode _output_capturing_hooks_installed _is_hf_initialized "
    "warnings_issued _from_model_config _original_object_hash".split()
)


@rule("transformers.PreTrainedModel")
def model(value: Any, scope: Scope) -> Node:
    from .torch import module_node

    return module_node(value, drop=_LOADING)


@rule(
    "transformers.PretrainedConfig",
    "transformers.PreTrainedConfig",
    "transformers.GenerationConfig",
)
def config(value: Any, scope: Scope) -> Node:
    state = state_of(value)
    if state.get("model_type", "") == class_attribute(type(value), "model_type"):
        state.pop("model_type", None)  # loading copies it from the class
    hides = {"name_or_path": lambda _: state.get("_name_or_path")}
    return described(value, state, drop=_LOADING, hides=hides)


@rule("transformers.Pipeline")
def pipeline(value: Any, scope: Scope) -> Node:
    return described(value, state_of(value), drop={"call_count"})
