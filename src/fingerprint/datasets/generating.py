"""`Dataset.from_generator`, with the rows going into our store."""

from __future__ import annotations

import secrets
import tempfile
from collections.abc import Iterable
from typing import Any

from ..calls.attempt import Attempt
from ..calls.trace import Computed
from ..pickling import datasets as stored
from ..report import warn
from ..rows.options import Options, checked
from ..store.stores import Location, disabled
from .jobs import DatasetJob
from .library import ORIGINALS, options_of
from .running import is_the_stores_fault
from .wholes import Whole

_ORIGINAL = ORIGINALS["from_generator"]


def from_generator(
    *args: Any, store: Location = None, ignore: Iterable[str] = (), **kwargs: Any
) -> Any:
    """`Dataset.from_generator`, keyed by the generator function and `gen_kwargs`.

    It runs again if a file that the generator read has changed.
    """
    options = checked({"store": store, "ignore": ignore})
    return generate(options_of(_ORIGINAL, args, kwargs), options)[0]


def generate(given: dict[str, Any], options: Options) -> tuple[Any, bool]:
    """The result, and whether there is no need to keep it elsewhere."""
    if given.get("streaming"):  # nothing is written, so there is nothing to cache
        return _ORIGINAL(**given), True
    given = dict(given)
    generator = given.pop("generator")
    if not callable(generator):
        raise TypeError("from_generator takes a generator function, not a running generator")

    def run(work: str | None, key: str) -> Any:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as spare:
            ours = {"cache_dir": work or spare, "keep_in_memory": False}
            if "fingerprint" in given:  # later releases take it, and then do not hash
                ours["fingerprint"] = key
            result = _ORIGINAL(generator, **given | ours)
        return result if work else stored.detached(result)

    def compute(attempt: Attempt | None) -> Computed:
        if attempt is None:
            return Computed(run(None, secrets.token_hex(16)))
        attempt.missed()
        try:
            return Computed(run(attempt.work, attempt.call.key))
        except Exception as error:
            # A function that has changed its state cannot begin again.
            if not is_the_stores_fault(error, attempt.work) or attempt.call.moved():
                raise
            name = attempt.call.name
            warn(f"cannot write rows to the store ({error}); running {name} again in memory")
            return compute(None)

    header = None
    if disabled():
        result = compute(None).value
    else:
        job = DatasetJob("from_generator", generator, None, given, options)
        result, header, _ = Whole(job).serve(None, compute)
        if not header:  # its files have gone with the work folder
            stored.detached(result)._fingerprint = secrets.token_hex(16)
        elif given["keep_in_memory"]:
            stored.detached(result, copy=True)
    result._fingerprint = given.get("fingerprint") or result._fingerprint
    return result, bool(header)
