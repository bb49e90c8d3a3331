"""The step behind store-steps-inputs. Editing anything here changes keys that are pinned.

It was stored for "abc". Each row read its own file. The second filled a memo from the file
"suffix", which the third used, and both added that text to their own.
"""

from pathlib import Path

from datasets import Dataset

import fingerprint as fp

from .steps import Pinned


def write_files():
    for name in ("a", "b", "c", "suffix"):
        Path(name).write_text(name.upper())


def read(names, function=None):
    return fp.datasets.map(Dataset.from_dict({"name": list(names)}), Pinned("read", function))
