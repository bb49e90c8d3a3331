"""torch tensors of any dtype and layout, on any device."""

from __future__ import annotations

import ctypes
from typing import Any

import torch

from ...hashing import kinds
from ...hashing.errors import UnhashableError
from ...hashing.node import Node, attributes, labelled
from ...hashing.registry import rule
from ...hashing.stream import Stream
from ...hashing.walk import Scope
from ..data.windows import refuse_vast_view, windows
from ..reading import instance_dict

_PUBLIC = frozenset({".dtype", ".shape", ".layout", "class"})
_HIDDEN = {"grad": lambda tensor: tensor.grad if tensor.is_leaf else None}
# Left on parameters by loading, initialising and compiling.
_MARKS = ("_is_hf_initialized", "_dynamo_", "_is_buffer", "persistent")
_NAMES = {torch.Tensor: "Tensor", torch.nn.Parameter: "Parameter"}
_COMPRESSED = {
    torch.sparse_csr: ("crow_indices", "col_indices"),
    torch.sparse_bsr: ("crow_indices", "col_indices"),
    torch.sparse_csc: ("ccol_indices", "row_indices"),
    torch.sparse_bsc: ("ccol_indices", "row_indices"),
}


@rule(torch.Tensor)
def tensor(value: Any, scope: Scope) -> Node:
    cls = type(value)
    parts: dict[str, Any] = {"class": _NAMES.get(cls, cls), ".dtype": str(value.dtype)}
    if isinstance(value, torch.nn.parameter.UninitializedTensorMixin):
        return labelled("lazy tensor", parts, public=_PUBLIC)
    parts[".requires_grad"] = value.requires_grad
    if value.is_nested:
        parts |= {".layout": str(value.layout), "": list(value.detach().unbind())}
        return labelled("nested tensor", parts, public=_PUBLIC)
    parts[".shape"] = str(tuple(value.shape))
    if cls.__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        with torch._C.DisableTorchFunctionSubclass():
            parts |= _contents(value.detach())
    elif not any(isinstance(inner, torch.Tensor) for inner in instance_dict(value).values()):
        raise UnhashableError("this kind of tensor keeps its values where they cannot be read")
    if value._backward_hooks:
        parts["hooks"] = list(value._backward_hooks.values())
    if state := instance_dict(value):
        parts |= attributes({k: v for k, v in state.items() if not k.startswith(_MARKS)})
    return labelled(kinds.TENSOR, parts, public=_PUBLIC, name="tensor", hides=_HIDDEN)


def _contents(value: Any) -> dict[str, Any]:
    layout = value.layout
    if value.is_meta:
        return {"": None}
    if layout == torch.sparse_coo:
        value = value.coalesce()
        return {".layout": str(layout), "positions": value.indices(), "": value.values()}
    if layout in _COMPRESSED:
        positions = [getattr(value, name)().long() for name in _COMPRESSED[layout]]
        return {".layout": str(layout), "positions": positions, "": value.values()}
    if layout != torch.strided:
        return {".layout": str(layout), "": value.to_dense()}
    if value.is_quantized:
        if value.qscheme() in (torch.per_tensor_affine, torch.per_tensor_symmetric):
            scale = [value.q_scale(), value.q_zero_point()]
        else:
            scale = [value.q_per_channel_scales(), value.q_per_channel_zero_points()]
            scale.append(value.q_per_channel_axis())
        return {"scale": scale, "": value.int_repr()}
    return {"": _values(value)}


def _values(value: Any) -> Node:
    size = value.element_size()
    refuse_vast_view(value.shape, [step * size for step in value.stride()], size)
    stream = Stream()
    if value.element_size() == 1:  # torch cannot copy its narrowest types
        value = value.view(torch.uint8) if value.dim() else value
    ready = value.is_cpu and value.is_contiguous() and not (value.is_conj() or value.is_neg())
    pieces = [value] if ready else windows(value, value.element_size())
    for piece in pieces:
        if not ready:
            piece = piece.resolve_conj().resolve_neg().cpu().contiguous()
        # Not through numpy(), which lacks some dtypes and stops the storage from being resized.
        if size := piece.nbytes:
            if not piece.data_ptr():
                raise UnhashableError("the tensor has no memory behind it")
            stream.write((ctypes.c_char * size).from_address(piece.data_ptr()))
    return Node(kinds.VALUES, data=stream.digest())


@rule(torch.dtype, torch.layout, torch.device, torch.memory_format, torch.qscheme)
def setting(value: Any, scope: Scope) -> Node:
    return labelled("torch setting", {"": str(value)}, public=frozenset({""}))


@rule(torch.Generator)
def generator(value: Any, scope: Scope) -> Node:
    return labelled("torch generator", {"state": value.get_state()})


@rule(torch.UntypedStorage, torch.TypedStorage)
def storage(value: Any, scope: Scope) -> Node:
    typed = isinstance(value, torch.TypedStorage)
    raw = torch.empty(0, dtype=torch.uint8, device=value.device)
    raw.set_(value._untyped_storage if typed else value)
    return labelled("torch storage", {".dtype": str(value.dtype) if typed else None, "": raw})
