"""What is known about Dask."""

from __future__ import annotations

import random
import sys
from typing import Any

# These draw from `random` in threads of their own, several times a second, to estimate sizes and
# to choose among workers.
_DRAWING = (
    "dask.sizeof",
    "distributed.utils_comm",
    "distributed.comm.core",
    "distributed.scheduler",
)


def separate_draws() -> None:
    """Give Dask a generator of its own, or every function beside it would seem to have state."""
    for name in _DRAWING:
        module = sys.modules.get(name)
        if module and vars(module).get("random") is random:
            vars(module)["random"] = random.Random()


def is_client(executor: Any) -> bool:
    return hasattr(executor, "get_executor")


def connect(client: Any, recipe: bytes) -> tuple[Any, int, Any]:
    """A plain executor, its number of threads, and what to send it in place of the recipe.

    As a task, the recipe goes to each worker once, and outlives any of them.
    """
    threads = sum(client.nthreads().values())
    return client.get_executor(pure=False), threads, client.submit(bytes, recipe, pure=False)
