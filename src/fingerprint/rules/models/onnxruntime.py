"""ONNX Runtime's sessions, by their model's bytes, their providers and their options."""

from __future__ import annotations

import mmap
import os
import re
from typing import Any

import numpy
import onnxruntime

from ...hashing import kinds
from ...hashing.errors import UnhashableError
from ...hashing.graph import build
from ...hashing.node import Node
from ...hashing.registry import rule
from ...hashing.stream import digest_of
from ...hashing.walk import Scope
from ...tables import ById
from ..files import CONTENT, file_digest
from ..instances import described
from ..reading import required, state_of
from ..supported import IMPORTED_AT

_OPTIONS = ("graph_optimization_level", "execution_mode", "use_deterministic_compute")
# The model, handles to it, and copies of what it or the options say.
_NATIVE = frozenset(
    "_model_path _model_bytes _sess _sess_options _sess_options_initial _inputs_meta _outputs_meta "
    "_overridable_initializers _input_meminfos _output_meminfos _input_epdevices _model_meta "
    "_profiling_start_time_ns _captured_graph_bindings".split()
)
# In the model's protobuf, the entry by which a tensor names the file that holds it.
_LOCATION = re.compile(rb"\n\x08location\x12([\x80-\xff]?[\x00-\x7f])")
_EXTERNAL_DATA = b"j"  # the tag of that field
_DTYPES = {"float": "float32", "double": "float64", "string": "str"}

# By the native session, which holds what its files held when it was made.
_models: ById[tuple[bytes, ...]] = ById()


@rule("onnxruntime.InferenceSession")
def session(value: Any, scope: Scope) -> Node:
    state = state_of(value)
    native = required(state, "_sess")
    model = _models.get(native)
    if model is None:
        model = _models.set(native, _read_model(value, remember=CONTENT in scope.revealed))
    node = described(value, {name: part for name, part in state.items() if name not in _NATIVE})
    options = value.get_session_options()
    node.add("options", {name: str(getattr(options, name)) for name in _OPTIONS})
    node.add("model", Node(kinds.VALUES, data=model))
    return node


def _read_model(value: Any, remember: bool) -> tuple[bytes, ...]:
    path, content = value._model_path, value._model_bytes
    if content is not None:
        if _external_files(content):
            raise UnhashableError("its weights are in files whose folder it does not show")
        return (digest_of(content),)
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        names = _external_files(mapped)
    paths = [path, *(os.path.join(os.path.dirname(path), name) for name in names)]
    digests = tuple(file_digest(path, remember) for path in paths)
    # A session does not show when it read its files, and exports often reuse one name.
    if any(os.stat(path).st_ctime >= IMPORTED_AT for path in paths) and _is_outdated(value):
        raise UnhashableError(f"{path!r} has changed since the session was made from it")
    return digests


def _external_files(model: Any) -> list[str]:
    names = set()
    for found in _LOCATION.finditer(model):
        if _EXTERNAL_DATA in model[found.start() - 3 : found.start() - 1]:
            length = sum((byte & 0x7F) << 7 * n for n, byte in enumerate(found[1]))
            names.add(os.fsdecode(model[found.end() : found.end() + length]))
    return sorted(names)


def _is_outdated(value: Any) -> bool:
    """Whether a session made from the file now answers a trial input differently."""
    providers = value.get_provider_options()
    fresh = onnxruntime.InferenceSession(
        value._model_path, value._sess_options_initial, list(providers.items())
    )
    expected = _trial(fresh)
    if expected != _trial(fresh):  # it draws random numbers, which a trial would use up
        return False
    return _trial(value) != expected


def _trial(value: Any) -> str:
    layout = [(arg.name, arg.type, arg.shape) for arg in value.get_inputs() + value.get_outputs()]
    quiet = onnxruntime.RunOptions()
    quiet.log_severity_level = 4
    generator, feed = numpy.random.default_rng(0), {}
    try:
        for arg in value.get_inputs():
            kind = arg.type.removeprefix("tensor(").removesuffix(")")
            shape = [size if type(size) is int else 2 for size in arg.shape]
            numbers = generator.normal(size=shape) if kind in _DTYPES else numpy.ones(shape)
            feed[arg.name] = numpy.asarray(numbers).astype(_DTYPES.get(kind, kind))
        outputs = [value.run(None, feed, quiet)]
        outputs.append(value.run(None, {name: _negated(feed[name]) for name in feed}, quiet))
    except Exception:  # it takes no such input, and only its layout can be compared
        outputs = []
    return build([layout, outputs]).key


def _negated(values: Any) -> Any:
    return numpy.asarray(-values) if values.dtype.kind == "f" else values
