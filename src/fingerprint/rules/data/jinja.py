"""jinja2's environments and templates, without what they keep from rendering."""

from __future__ import annotations

import os
from typing import Any

from jinja2.environment import copy_cache

from ...hashing.node import Node
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..unused import as_unused


@rule("jinja2.Environment")
def environment(value: Any, scope: Scope) -> Node:
    def files_read() -> list[str]:
        """A template's file is opened once, so later calls would not be seen to read it."""
        templates = list((value.cache or {}).values())
        return [template.filename for template in templates if _is_from_file(template)]

    node = as_unused(value, scope, reset={"cache": copy_cache(value.cache)})  # an empty one
    vars(node).update(files_read=files_read)
    return node


@rule("jinja2.Template")
def template(value: Any, scope: Scope) -> Node:
    """Its compiled code counts, and not where or when its file was written."""
    origin = {"filename": None, "_uptodate": None} if _is_from_file(value) else {}
    return as_unused(value, scope, reset={"_module": None, **origin})


def _is_from_file(template: Any) -> bool:
    return template.filename != "<template>" and os.path.isfile(template.filename or "")
