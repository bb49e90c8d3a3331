"""OmegaConf's configs, which Hydra also hands out.

Each section points to its parent, so pickling one reaches them all. Here a path of attributes is
followed down instead. No interpolation is evaluated, since a resolver may run any code.
"""

from __future__ import annotations

import re
from typing import Any

from omegaconf import DictConfig, ListConfig
from omegaconf.basecontainer import BaseContainer
from omegaconf.nodes import ValueNode

from ...bytecode.usage import WHOLE, Paths
from ...hashing import kinds
from ...hashing.node import Deferred, IfReadable, Node, labelled
from ...hashing.pins import has_stand_in
from ...hashing.registry import rule, users_rule
from ...hashing.walk import Scope
from ..code.attributes import grouped, narrowed, view, whole
from ..code.patches import patches
from ..instances import instance
from ..reading import ABSENT, class_attribute, instance_dict, required

_REFERENCE = re.compile(r"\$\{(\.*)(\w+(?:\.\w+)*)\}")
_RESOLVER = re.compile(r"\$\{\s*([\w.-]+)\s*:")
# A section inherits these, and they decide whether a look-up or an assignment raises.
_FLAGS = ("struct", "readonly")


@rule("omegaconf.Node")
def config_node(value: Any, scope: Scope) -> Any:
    """As it pickles, with the resolvers that it calls. Those named `oc.` are the library's."""
    node = instance(value, scope)
    text = _stored(value)
    if type(text) is str:
        for name in sorted(set(_RESOLVER.findall(text))):
            if not name.startswith("oc."):
                node.add(f"resolver {name}", IfReadable(BaseContainer._resolvers.get(name)))
    return node


@view.register(DictConfig)
def config_view(config: Any, detail: tuple[Paths, bool], scope: Scope) -> Any:
    paths, as_self = detail
    if _reads_only_settings(config, paths):
        return _settings(config, paths)
    return config if as_self else whole(config, paths)


def _stored(node: Any) -> Any:
    state = instance_dict(node)
    return state.get("_val", state.get("_content"))


def _is_ordinary(container: Any) -> bool:
    cls = type(container)
    if cls not in (DictConfig, ListConfig) or type(_stored(container)) not in (dict, list):
        return False
    return users_rule(cls) is None and not has_stand_in(container) and not patches(cls)


def _reads_only_settings(config: Any, paths: Paths) -> bool:
    if type(config) is not DictConfig or not _is_ordinary(config):
        return False
    if any(not path or path[0].startswith("=") for path in paths):
        return False
    return all(
        name in _stored(config)
        and name not in instance_dict(config)
        and class_attribute(DictConfig, name) is ABSENT
        for name in grouped(paths)
    )


def _settings(config: Any, paths: Paths) -> Node:
    parts = {
        f".{name}": _setting(_stored(config)[name], rest) for name, rest in grouped(paths).items()
    }
    return labelled(kinds.VIEW, parts, name="DictConfig")


def _setting(node: Any, paths: Paths) -> Any:
    value = _stored(node)
    if isinstance(node, ValueNode) and not (type(value) is str and "${" in value):
        return narrowed(value, paths)
    return Deferred(_section, node, paths)


def _section(node: Any, paths: Paths, scope: Scope) -> Any:
    """A section, a list or an interpolation, without its parents where they cannot matter."""
    content = _stored(node)
    if _reads_only_settings(node, paths):
        return _settings(node, paths)
    if any(name.startswith(("_", "=")) for path in paths for name in path):
        return node
    if type(content) is str:
        return _interpolation(node, content)
    if not _is_ordinary(node):
        return node
    if type(content) is dict:
        items: Any = {name: _setting(child, WHOLE) for name, child in content.items()}
    else:
        items = [_setting(child, WHOLE) for child in content]
    metadata = required(instance_dict(node), "_metadata")
    parts = {"class": type(node), "": items, "type": metadata.object_type, "flags": _flags(node)}
    return labelled("settings", parts, name=type(node).__name__)


def _flags(node: Any) -> list[Any]:
    """Not through `_get_flag`, which fills a cache."""
    return [node._get_flag_no_cache(name) for name in _FLAGS]


def _interpolation(node: Any, text: str) -> Any:
    references = _REFERENCE.findall(text)
    targets = [_target(node, len(dots), path) for dots, path in references]
    if len(references) != text.count("${") or any(target is None for target in targets):
        return node
    parts = {"class": type(node), "": text, "refers to": [_setting(t, WHOLE) for t in targets]}
    return labelled("interpolation", parts)


def _target(node: Any, levels_up: int, path: str) -> Any:
    """The node that `${path}` names, from the root or from a level above. None if in doubt."""
    ancestors = []
    while (node := instance_dict(node).get("_parent")) is not None:
        ancestors.append(node)
    if not ancestors or levels_up > len(ancestors):
        return None
    found = ancestors[levels_up - 1] if levels_up else ancestors[-1]
    for name in path.split("."):
        if type(found) is not DictConfig or not _is_ordinary(found):
            return None
        found = _stored(found).get(name)
    return found
