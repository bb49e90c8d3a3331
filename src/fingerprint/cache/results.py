"""Entries name this module in their pickles, so it cannot move."""

import pickle
from typing import Any, NamedTuple, NoReturn


def stored_dataset(*args: Any) -> NoReturn:
    """The name under which an entry's pickle asks for a dataset. It is part of the format."""
    raise pickle.UnpicklingError("a stored dataset can be loaded only by its store")


def stored_array(*args: Any) -> NoReturn:
    """As `stored_dataset`, for an array that lies in a file of its own."""
    raise pickle.UnpicklingError("a stored array can be loaded only by its store")


class Columns(NamedTuple):
    """A step's result without the columns that come from its input."""

    names: list[str]  # of all its columns, in order
    made: Any  # a dataset of the others, or None
