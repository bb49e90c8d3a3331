"""Rules for code: functions, classes and modules."""

from ...hashing.registry import load_on_sight

load_on_sight("torch", f"{__name__}.torch")
