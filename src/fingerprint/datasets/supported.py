"""Refuses a release of datasets that is too old, before an import from it fails obscurely."""

from __future__ import annotations

import functools
import re

import datasets

_OLDEST = (2, 21)
_PRIVATE = {
    "Dataset": "_data _indices _info _split _fingerprint _format_type _format_kwargs _map_single",
    "LazyRow": "data keys_to_format pa_table formatter format",
    "arrow_dataset": "get_indices_from_mask_function",
}

if tuple(int(number) for number in re.findall(r"\d+", datasets.__version__)[:2]) < _OLDEST:
    raise ImportError(
        f"fingerprint needs datasets 2.21 or later, and {datasets.__version__} is installed; "
        'upgrade it with: pip install "datasets>=2.21"'
    )


@functools.cache
def missing_name() -> str:
    """Names a private part of the library that steps rest on, and that this release lacks."""
    import pyarrow as pa
    from datasets.formatting import formatting

    table = pa.table({"text": [""]})
    owners = {
        "Dataset": datasets.Dataset(table, fingerprint="unused"),
        "LazyRow": formatting.LazyRow(table, None),
        "arrow_dataset": datasets.arrow_dataset,
    }
    for owner, names in _PRIVATE.items():
        for name in names.split():
            if not hasattr(owners[owner], name):
                return f"datasets {datasets.__version__} has no {owner}.{name}"
    return ""
