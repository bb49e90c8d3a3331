"""Entries name this module in their pickles, so it cannot move."""

import pickle
from typing import Any, NoReturn


def stored_dataset(*args: Any) -> NoReturn:
    """The name under which an entry's pickle asks for a dataset. It is part of the format."""
    raise pickle.UnpicklingError("a stored dataset can be loaded only by its store")
