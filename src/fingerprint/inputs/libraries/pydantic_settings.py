"""pydantic-settings copies the whole environment, and looks its fields up in the copy."""

from __future__ import annotations

import os
import re
from typing import Any

from ..environment import read_names
from ..events import READ, VARIABLE
from ..reporting import Reporter, observed
from ..taps import Arguments, tap


def _looked_up(reporter: Reporter, arguments: Arguments) -> None:
    source = arguments.named["self"]
    nested = source.env_nested_delimiter
    if nested:
        read_names(reporter)
    for _, wanted, _ in source._extract_field_info(*arguments.positional[:2]):
        spellings = re.escape(wanted) + (f"({re.escape(nested)}.*)?" if nested else "")
        names = {name for name in os.environ if re.fullmatch(spellings, name, re.IGNORECASE)}
        names |= {wanted, wanted.upper()}
        for name in sorted(names):
            reporter.send(observed(READ, VARIABLE, name))


def _follow(module: Any) -> None:
    tap(module.EnvSettingsSource, "get_field_value", _looked_up)


ON_IMPORT = {"pydantic_settings": _follow}
