"""Weights that accelerate has moved out of a model, which keeps only their shapes."""

from __future__ import annotations

import functools
import os
from typing import Any

from ...hashing.node import Node
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..files import File
from ..instances import described
from ..reading import required, state_of
from ..unused import as_unused


@rule("accelerate.AlignDevicesHook")
def hook(value: Any, scope: Scope) -> Node:
    # Left by the last call, or keyed by address. `tied_params_names` says which weights are tied.
    reset: dict[str, Any] = {"input_device": None}
    if state_of(value).get("tied_params_map"):
        reset["tied_params_map"] = {}
    return as_unused(value, scope, reset=reset, unset={"tied_pointers_to_remove"})


@rule("accelerate.OffloadedWeightsLoader")
def offloaded_weights(value: Any, scope: Scope) -> Node:
    state = state_of(value)
    folder, index = state.pop("save_folder"), required(state, "index")
    file = functools.cache(File)  # many weights share one, which is then read once
    state["index"] = {}
    for name in sorted(index):
        entry = dict(index[name])
        path = entry.pop("safetensors_file", None) or os.path.join(folder, f"{name}.dat")
        state["index"][name] = entry | {"file": file(path)}
    state["all_keys"] = sorted(required(state, "all_keys"))
    return described(value, state)
