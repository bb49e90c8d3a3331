"""What libraries leave behind in the project's own functions, classes and modules.

No type of the library need turn up there, so these files cannot load on sight. They import nothing.
"""

from . import attrs, pydantic, pytest, standard, torch
from .traces import Traces

_EACH = [library.TRACES for library in (attrs, pydantic, pytest, standard, torch)]
TRACES = Traces(*(sum(field, ()) for field in zip(*_EACH, strict=True)))
