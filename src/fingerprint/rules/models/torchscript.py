"""TorchScript modules, functions and objects, by their graphs and attributes."""

from __future__ import annotations

import re
from typing import Any

import torch

from ...hashing.errors import UnhashableError
from ...hashing.node import Node, attributes, labelled
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ...origins.libraries import library_of_module
from .torchtext_state import encoder_state, vectors_state

# torchtext keeps where its vocabulary came from, beside the vocabulary itself.
LOAD_PATHS = frozenset({"_vocab_path"})
# Source positions, and the module and serial number in a compiled class's name.
_VOLATILE = re.compile(r'("(?:[^"\\]|\\.)*")| #.*|, scope: .*|(?<=__torch__\.)(?:\w+\.)+')


@rule(torch._C.ScriptModule)
def native_module(value: Any, scope: Scope) -> Node:
    layout = torch._C.ConcreteModuleType.from_jit_type(value._type())
    names = [*layout.get_attributes(), *(name for name, _ in layout.get_modules())]
    members = {name: value.getattr(name) for name in names if name not in LOAD_PATHS}
    methods = {name: _graph(value._get_method(name)) for name in sorted(value._method_names())}
    parts = {"library": library_of_module("torch"), **attributes(members), **methods}
    return labelled("scripted module", parts, name="scripted module")


@rule(torch._C.ScriptFunction)
def script_function(value: Any, scope: Scope) -> Node:
    return labelled("scripted function", {"library": library_of_module("torch"), "": _graph(value)})


@rule(torch._C.ScriptObject)
def script_object(value: Any, scope: Scope) -> Node:
    state, name = value.__getstate__()
    if name.endswith("torchtext.Vectors"):
        state = vectors_state(state)
    elif name.endswith("Encoder") and ".torchtext." in name:
        state = encoder_state(state)
    parts = {"library": library_of_module("torch"), "state": state}
    return labelled("scripted object", parts, data=name, name=name.rpartition(".")[2])


def _graph(function: Any) -> Node:
    graph = function.inlined_graph
    if graph.findAllNodes("prim::PythonOp"):
        raise UnhashableError("its graph calls back into Python code that cannot be found from it")
    outputs = [node.output() for node in graph.findAllNodes("prim::Constant")]
    # The text abbreviates tensors and rounds floats.
    constants = [out.toIValue() for out in outputs if out.type().kind() != "FunctionType"]
    defaults = [argument.default_value for argument in function.schema.arguments]
    text = _VOLATILE.sub(lambda match: match[1] or "", str(graph))
    return labelled("graph", {"code": text, "constants": constants, "defaults": defaults})
