"""Keeps the library's own habits of caching, for the steps that `patch` cannot store.

datasets always runs a step on rows in memory, and runs any other step only once. Programs rely on
both: a sweep over seeds on the first, and ranks that share one random augmentation on the second.
"""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from datasets import Dataset, config
from datasets.arrow_dataset import transmit_format
from datasets.fingerprint import Hasher

from .library import ORIGINALS

# The library leaves these out of its own key.
_UNKEYED = {"load_from_cache_file", "desc", "num_proc", "suffix_template", "cache_dir"}


class CacheFile(NamedTuple):
    """A step's rows in the library's folder, under the library's hash of the step."""

    path: str
    fingerprint: str

    def load(self, dataset: Any, options: dict[str, Any]) -> Any:
        """The rows, with the description and format of the step's input."""
        split = options.get("split") if dataset is None else dataset.split
        result = Dataset.from_file(self.path, split=split, in_memory=options["keep_in_memory"])
        result._fingerprint = self.fingerprint
        if dataset is None:
            return result
        features, result._info = result.features, dataset.info.copy()
        result.info.features = features
        return transmit_format(lambda _: result)(dataset)

    def save(self, result: Any) -> bool:
        if not len(result):  # the library would write no file
            return False
        try:
            os.makedirs(os.path.dirname(self.path), exist_ok=True)
            ORIGINALS["map"](
                result.with_format("arrow"),
                batched=True,
                cache_file_name=self.path,
                new_fingerprint=self.fingerprint,
                load_from_cache_file=False,
                desc="Caching",
            )
        except OSError:  # the step will run again, and that is all
            return False
        return True


def cache_file(step: str, dataset: Any, options: dict[str, Any]) -> CacheFile | None:
    """Where the library would keep a step's rows. None if it would run the step every time."""
    if dataset is None:
        home = os.path.expanduser(options["cache_dir"] or config.HF_DATASETS_CACHE)
        folder, source = os.path.join(home, "generator"), None
    elif options["keep_in_memory"] or not dataset.cache_files:
        return None
    else:
        folder, source = os.path.dirname(dataset.cache_files[0]["filename"]), dataset._fingerprint
    keyed = {name: value for name, value in options.items() if name not in _UNKEYED}
    try:
        fingerprint = Hasher.hash([step, source, keyed])
    except Exception:
        return None
    # With such a name, cleanup_cache_files() removes it.
    return CacheFile(os.path.join(folder, f"cache-{fingerprint}.arrow"), fingerprint)
