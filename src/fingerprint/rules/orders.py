"""Libraries' objects that fill an attribute from a set, so that its order follows the hash seed.

Order counts everywhere else, since code can see it. These attributes are only searched.
"""

from __future__ import annotations

import re
from typing import Any

from ..hashing.node import Node
from ..hashing.registry import rule
from ..hashing.walk import Scope
from .instances import instance
from .reading import instance_dict
from .unused import as_unused

_FILLED_FROM_A_SET = {
    "albumentations.BasicTransform": "_key2func",
    "datatrove.FineWebQualityFilter": "stop_chars",
    "markdown_it.ParserInline": "terminator_re",
    "nltk.NaiveBayesClassifier": "_feature_probdist",
    "symspellpy.SymSpell": "_deletes",
    "tldextract.Trie": "matches",
}
_CHARACTER_CLASS = re.compile(r"\[((?:\\\W|[^\\\]^-])*)\]", re.DOTALL)


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        in_order = value.copy()  # a defaultdict keeps its factory
        in_order.clear()
        in_order.update({key: value[key] for key in sorted(value, key=str)})
        return in_order
    if type(value) is tuple:
        return tuple(sorted(value))
    if type(value) is re.Pattern and (found := _CHARACTER_CLASS.fullmatch(value.pattern)):
        return sorted(re.findall(r"\\?.", found[1], re.DOTALL)), value.flags
    return value


def _add_rule(cls: str, name: str) -> None:
    @rule(cls)
    def in_order(value: Any, scope: Scope) -> Node:
        return as_unused(value, scope, reset={name: _sorted(instance_dict(value).get(name))})


for _cls, _name in _FILLED_FROM_A_SET.items():
    _add_rule(_cls, _name)


@rule("rpds.HashTrieMap", "rpds.HashTrieSet")
def hash_trie(value: Any, scope: Scope) -> Any:
    """jsonschema keeps its references in these."""
    if len(value) < 2:
        return instance(value, scope)
    members = value.items() if type(value).__name__ == "HashTrieMap" else value
    return Node(type(value).__name__, members, unordered=True)
