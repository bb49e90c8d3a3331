"""DSPy's programs and models, with the settings that every program reads as it runs."""

from __future__ import annotations

import sys
from typing import Any

from ...hashing import kinds
from ...hashing.node import Node, attributes, labelled
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..code.classes import describe_class
from ..code.hooks import state_rule
from ..instances import described
from ..reading import state_of

# These say how a program is run and logged, and not what it answers.
_NO_EFFECT = frozenset(
    "async_max_workers num_threads provide_traceback warn_on_type_mismatch disable_history "
    "max_history_size caller_modules caller_predict".split()
)
_FILLED_ON_USE = frozenset(
    "history _engine_store _offline_route _native_hints _warned_zero_temp_rollout".split()
)


@state_rule("dspy")
def configured() -> dict[str, Any]:
    """What `dspy.configure` and `dspy.context` have set."""
    module = sys.modules.get("dspy.dsp.utils.settings")
    if module is None:
        return {}
    settings = {
        name: value
        for name, value in module.settings.config.items()
        if name not in _NO_EFFECT and not _is_default(value, module.DEFAULT_CONFIG.get(name))
    }
    # Every prediction is logged in the trace. An optimizer puts in a list of its own and learns
    # from it, so there a hit must not leave it empty.
    trace = settings["trace"] = module.settings.trace
    if trace is None or trace is module.main_thread_config["trace"]:
        del settings["trace"]
    return {f"dspy.settings{label}": value for label, value in attributes(settings).items()}


def _is_default(value: Any, default: Any) -> bool:
    return type(value) is type(default) and value == default


@rule("dspy.Settings")
def settings(value: Any, scope: Scope) -> Node:
    return labelled("dspy settings", {"class": type(value), **configured()})


@rule("dspy.ProgramMeta")
def program_class(cls: type, scope: Scope) -> Node:
    """A program reaches the settings through its class, and the project's class through a base."""
    node = describe_class(cls)
    if node.kind == kinds.LIBRARY_CLASS and (parts := configured()):
        return labelled(kinds.LIBRARY_CLASS, {"": node, **parts}, name=node.name)
    return node


@rule("dspy.Module")
def program(value: Any, scope: Scope) -> Node:
    return described(value, state_of(value), drop={"history"})


@rule("dspy.Predict")
def predictor(value: Any, scope: Scope) -> Node:
    return described(value, _without_stage(value), drop={"history"})


@rule("dspy.Retrieve")
def retriever(value: Any, scope: Scope) -> Node:
    node = described(value, _without_stage(value))
    node.add("settings", configured())
    return node


def _without_stage(value: Any) -> dict[str, Any]:
    """The stage is a random name that DSPy gives each instance, and never reads."""
    return {name: part for name, part in state_of(value).items() if name != "stage"}


@rule("dspy.BaseLM")
def language_model(value: Any, scope: Scope) -> Node:
    state = state_of(value)
    if "kwargs" in state:  # a key says who pays, not what the model answers
        state["kwargs"] = {name: v for name, v in state["kwargs"].items() if name != "api_key"}
    return described(value, state, drop=_FILLED_ON_USE)
