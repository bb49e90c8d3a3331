"""Lightning's `hparams`: a property that returns a dict whose items are read as attributes."""

from __future__ import annotations

from typing import Any

from ..code.hooks import getter_rule
from ..reading import ABSENT, class_attribute, instance_dict


@getter_rule("lightning.HyperparametersMixin.hparams")
@getter_rule("pytorch_lightning.HyperparametersMixin.hparams")
def hyperparameters(owner: Any, name: str) -> Any:
    return instance_dict(owner).get("_hparams", ABSENT)


@getter_rule("lightning.AttributeDict.__getattr__")
@getter_rule("lightning_fabric.AttributeDict.__getattr__")
@getter_rule("pytorch_lightning.AttributeDict.__getattr__")
def hyperparameter(settings: Any, name: str) -> Any:
    if class_attribute(type(settings), "__getitem__") is not dict.__getitem__:
        return ABSENT
    return dict.get(settings, name, ABSENT)
