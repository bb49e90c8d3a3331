"""Refuses a release of datasets that is too old, before an import from it fails obscurely."""

from __future__ import annotations

import re

import datasets

_OLDEST = (2, 21)

if tuple(int(number) for number in re.findall(r"\d+", datasets.__version__)[:2]) < _OLDEST:
    raise ImportError(
        f"fingerprint needs datasets 2.21 or later, and {datasets.__version__} is installed; "
        'upgrade it with: pip install "datasets>=2.21"'
    )
