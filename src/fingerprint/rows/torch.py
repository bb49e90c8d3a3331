"""What is known about torch: whether it tracks gradients is a setting of each thread."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

GradientMode = tuple[bool, bool] | None


def gradient_mode() -> GradientMode:
    """This thread's, or None if it is the one that a new thread has."""
    torch = sys.modules.get("torch")
    if torch is None:
        return None
    mode = torch.is_inference_mode_enabled(), torch.is_grad_enabled()
    return None if mode == (False, True) else mode


@contextlib.contextmanager
def in_mode(mode: GradientMode) -> Iterator[None]:
    torch = sys.modules.get("torch")
    if torch is None or mode is None:
        yield
        return
    inference, gradients = mode
    with torch.inference_mode(inference), torch.set_grad_enabled(gradients):
        yield
