"""transformers models, configs and processors."""

from __future__ import annotations

import enum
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
_SAVING = frozenset(
    "_processor_class processor_class feature_extractor_type image_processor_type "
    "video_processor_type".split()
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


@rule(
    "transformers.ProcessorMixin",
    "transformers.FeatureExtractionMixin",
    "transformers.ImageProcessingMixin",
)
def processor(value: Any, scope: Scope) -> Node:
    state = state_of(value)
    # Plain values after a reload.
    state |= {name: part.value for name, part in state.items() if isinstance(part, enum.Enum)}
    return described(value, state, drop=_SAVING)


@rule("transformers.Pipeline")
def pipeline(value: Any, scope: Scope) -> Node:
    return described(value, state_of(value), drop={"call_count"})
