"""Whether work that ran elsewhere found its inputs as it would have found them here."""

from __future__ import annotations

from collections.abc import Iterable

from .events import PATH_KINDS, SETTING, Record
from .records import changes, items


class Comparison:
    """One for all the parts of a piece of work, so that it looks at each input once."""

    def __init__(self, waivers: Iterable[str]) -> None:
        self._waivers = tuple(waivers)
        self._compared: set[tuple[str, str, str | None]] = set()
        self._written: set[str] = set()

    def difference(self, records: list[Record], in_this_process: bool) -> str | None:
        """The first input that differs. Of this process's threads, only the settings can."""
        for record in records:
            self._written.update(name for side, _, name, _ in items(record) if side == "left")
        for record in records:
            for _, kind, name, value in items({"read": record.get("read", {})}):
                if name in self._written or (kind, name, value) in self._compared:
                    continue
                self._compared.add((kind, name, value))
                if in_this_process and kind != SETTING:
                    continue
                for change in changes({"read": {kind: {name: value}}}, self._waivers):
                    # A file that only the workers have is theirs to read.
                    if kind not in PATH_KINDS or change.kind != "removed":
                        return change.path
        return None
