"""lxml's parsers and compiled XPath expressions.

They have no getters for their options, so those are read from the objects' C structures.
"""

from __future__ import annotations

import gc
from typing import Any

from ...hashing.errors import UnhashableError, UnreadablePart
from ...hashing.node import Node
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..instances import described, instance
from ..reading import state_of
from ..structures import INT, POINTER, Fields

_FLAGS = "options for_html remove_comments remove_pis strip_cdata collect_ids external_entities"
# As parser.pxi and extensions.pxi declare them.
_PARSER = [
    (POINTER, "methods class_lookup resolvers context push_context"),
    (INT, _FLAGS),
    (POINTER, "schema filename target encoding events"),
    (INT, "is_being_fed"),
]
_CONTEXT = [
    (POINTER, "methods native document extensions namespaces all_namespaces texts cache shared"),
    (INT, "smart_strings"),
    (POINTER, "values documents exception error_log"),
]


@rule("lxml._FeedParser")
def parser(value: Any, scope: Scope) -> Node:
    fields = Fields(value, "_FeedParser", _PARSER)
    if fields.number("is_being_fed") or fields.held("events") is not None:
        raise UnhashableError("what it has been fed cannot be read; make it inside the function")
    node = described(value, state_of(value))
    node.add("options", {name: fields.number(name) for name in _FLAGS.split()})
    for name in ("class_lookup", "schema", "target", "encoding"):
        node.add(name, fields.held(name))
    node.add("resolvers", _referents(fields.held("resolvers")))
    return node


def _referents(obj: Any) -> list[Any]:
    return [part for part in gc.get_referents(obj) if part is not type(obj)]


@rule("lxml.CustomElementClassLookup", "lxml.PythonElementClassLookup")
def class_lookup(value: Any, scope: Scope) -> Node:
    node = described(value, state_of(value))
    node.add("fallback", value.fallback)
    return node


@rule("lxml.XPath")
def xpath(value: Any, scope: Scope) -> Node:
    [context] = [part for part in _referents(value) if type(part).__name__ == "_XPathContext"]
    fields = Fields(context, "_BaseContext", _CONTEXT)
    extensions = dict(fields.held("extensions") or {})
    for name, function in extensions.items():
        if type(getattr(function, "__self__", None)).__name__ == "_ExsltRegExp":
            extensions[name] = None  # lxml's own, which hold a cache of patterns
    node = described(value, state_of(value))
    node.add("path", value.path)
    node.add("namespaces", fields.held("namespaces"))
    node.add("extensions", extensions)
    node.add("smart_strings", fields.number("smart_strings"))
    return node


@rule("lxml._Element")
def element(value: Any, scope: Scope) -> Any:
    try:
        return instance(value, scope)  # those of `objectify` can be pickled
    except TypeError:
        reason = "it leads to the rest of its document; pass etree.tostring() of it"
        raise UnreadablePart(reason) from None
