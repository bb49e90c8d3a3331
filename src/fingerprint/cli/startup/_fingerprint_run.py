"""Calls `patch()` once the program has imported datasets.

This runs as Python starts, perhaps in an environment without the package. So it stands outside
the package, and imports as little as it can.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# Our frames are on the stack while datasets loads. This name keeps them from being the project's.
__name__ = "fingerprint.cli.startup._fingerprint_run"


class Finder:
    """Watches datasets load, and this package too.

    Either may import the other, and a module that is half loaded cannot be used. So the patch
    waits until neither is loading.
    """

    def __init__(self) -> None:
        self.loading: list[str] = []
        self.done = False

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if self.done or (name != "datasets" and name.partition(".")[0] != "fingerprint"):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = Loader(self, spec)  # type: ignore[assignment]
                return spec
        return None

    def patch_if_ready(self) -> None:
        # Many projects have a folder of their own that is called datasets.
        if self.done or self.loading or "datasets.arrow_dataset" not in sys.modules:
            return
        self.done = True  # and stay in sys.meta_path, which another thread may be going through
        try:
            patch()
        except Exception as error:
            tell_why_not(error)


class Loader:
    """Stands in for a module's own loader until the module runs."""

    def __init__(self, finder: Finder, spec: "ModuleSpec") -> None:
        self._finder, self._spec = finder, spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: "ModuleType") -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._finder.loading.append(self._spec.name)
        try:
            self._loader.exec_module(module)
        finally:
            self._finder.loading.remove(self._spec.name)
        self._finder.patch_if_ready()


def patch() -> None:
    import importlib.util

    # Look before importing: the name may be a project's module, or a release without this command.
    spec = importlib.util.find_spec("fingerprint")
    folders = (spec and spec.submodule_search_locations) or ()
    if not any(os.path.isdir(os.path.join(folder, "cli", "startup")) for folder in folders):
        raise ImportError("it needs dataset-fingerprint 0.2 or later")
    importlib.import_module("fingerprint.datasets").patch()


def tell_why_not(error: Exception) -> None:
    """Add a line to the journal, as calls/journal.py would if it could be imported."""
    import contextlib
    import json

    fields = {"event": "unreached", "name": sys.executable, "causes": [str(error)]}
    with contextlib.suppress(KeyError, OSError):
        file = os.open(os.environ["FINGERPRINT_RUN"], os.O_WRONLY | os.O_APPEND)
        with open(file, "wb") as journal:
            journal.write(json.dumps(fields).encode() + b"\n")


sys.meta_path.insert(0, Finder())
