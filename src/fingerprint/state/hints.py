"""The `ignore=` that a refusal offers."""

from __future__ import annotations

import json
from collections.abc import Iterable

from ..report import Refusal
from .survey import Survey


def refusal_about(cause: str, names: Iterable[str], survey: Survey) -> Refusal:
    """`names` are all the variables at fault as `ignore=` takes them, or empty where it cannot."""
    wanted = list(dict.fromkeys(names))
    if not wanted or not all(wanted):  # a part of them would not help
        return Refusal(cause)
    outermost = [n for n in wanted if not any(n.startswith(f"{other}.") for other in wanted)]
    given = sorted(set(survey.ignored).difference(wanted))  # the new option takes its place
    option = f"ignore={json.dumps([*given, *outermost], ensure_ascii=False)}"
    them = "it" if len(outermost) == 1 else "them"
    return Refusal(cause, f"If neither results nor later code depend on {them}, add {option}")
