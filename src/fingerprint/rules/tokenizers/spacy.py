"""spaCy pipelines, without the strings and lexemes that they collect as they run."""

from __future__ import annotations

import inspect
from typing import Any

from ...hashing import kinds
from ...hashing.node import Deferred, Node, attributes, labelled
from ...hashing.registry import rule, users_rule
from ...hashing.walk import Scope
from ..builtin.containers import dict_node
from ..instances import described
from ..reading import required, state_of

_MATCHERS = ("prefix_search", "suffix_search", "infix_finditer", "token_match", "url_match")
# Records of how the pipeline was built. The components themselves are read.
_RECORDS = frozenset({"_config", "_meta", "_path", "_pipe_meta", "_pipe_configs", "_optimizer"})
_FLAG_BITS = 64


@rule("spacy.Language")
def language(nlp: Any, scope: Scope) -> Node:
    state = state_of(nlp)
    configs = required(state, "_pipe_configs")
    components = {
        name: labelled(
            "component", {"": Deferred(_component, pipe), "config": _plain(configs.get(name))}
        )
        for name, pipe in required(state, "_components")
    }
    state["_components"] = labelled(
        "components", components, keyed=True, public=frozenset(components)
    )
    hides = {"meta": lambda _: state["_meta"], "_": _extensions}
    return described(nlp, state, kind=kinds.TOKENIZER, drop=_RECORDS, hides=hides)


def _extensions(nlp: Any) -> list[Any]:
    """What `token._.name` and its like look up."""
    from spacy.tokens.underscore import Underscore

    tables = (Underscore.doc_extensions, Underscore.span_extensions, Underscore.token_extensions)
    return [dict(sorted(table.items())) for table in tables]


def _plain(config: Any) -> Any:
    if isinstance(config, dict):
        return {name: _plain(config[name]) for name in sorted(config)}
    return [_plain(item) for item in config] if isinstance(config, (list, tuple)) else config


def _component(pipe: Any, detail: None, scope: Scope) -> Any:
    cls = type(pipe)
    from_spacy = any(base.__module__.startswith("spacy") for base in cls.__mro__)
    if not from_spacy or not hasattr(pipe, "to_bytes") or users_rule(cls):
        return pipe
    node = described(pipe, state_of(pipe))
    if hasattr(pipe, "punct_chars"):  # the sentencizer would write this set in hash order
        node.add(".punct_chars", set(pipe.punct_chars))
        return node
    # A compiled component shows its state only in its bytes.
    takes_exclude = "exclude" in inspect.signature(pipe.to_bytes).parameters
    node.add(
        "data", pipe.to_bytes(exclude=["vocab", "model"]) if takes_exclude else pipe.to_bytes()
    )
    node.add("model", getattr(pipe, "model", None))
    return node


@rule("thinc.Model")
def network(model: Any, scope: Scope) -> Node:
    # Each call sets the dropout rate.
    settings = {name: part for name, part in model.attrs.items() if name != "dropout_rate"}
    parts = {
        "class": type(model),
        ".name": model.name,
        "forward": required(state_of(model), "_func"),
        "dimensions": {name: model.maybe_get_dim(name) for name in sorted(model.dim_names)},
        "weights": {name: model.maybe_get_param(name) for name in sorted(model.param_names)},
        ".attrs": dict(sorted(settings.items())),
        ".layers": list(model.layers),
        ".shims": [shim.to_bytes() for shim in model.shims],
    }
    return labelled("network", parts, public=frozenset({".name"}))


@rule("spacy.Lookups")
def lookups(value: Any, scope: Scope) -> Node:
    tables = {name: value.get_table(name) for name in sorted(value.tables)}
    # Empty tables appear on use.
    filled = {name: dict_node(dict(t.items()), ordered=False) for name, t in tables.items() if t}
    return labelled("lookups", filled, keyed=True)


@rule("spacy.Tokenizer")
def tokenizer(value: Any, scope: Scope) -> Node:
    from spacy import attrs

    parts = {name: getattr(value, name) for name in (*_MATCHERS, "faster_heuristics", "vocab")}
    rules = {
        text: [sorted(attrs.intify_attrs(token).items()) for token in tokens]
        for text, tokens in (value.rules or {}).items()
    }
    parts["rules"] = dict_node(rules, ordered=False)
    return described(
        value, state_of(value) | parts, kind=kinds.TOKENIZER, public=frozenset({".rules"})
    )


@rule("spacy.Vocab")
def vocabulary(vocab: Any, scope: Scope) -> Node:
    getters = vocab.lex_attr_getters
    parts = {
        "lex_attr_getters": {int(key): getters[key] for key in sorted(getters)},
        "lookups": vocab.lookups,
        "vectors": _vectors(vocab.vectors),
        "get_noun_chunks": vocab.get_noun_chunks,
        "writing_system": _plain(vocab.writing_system),
        "edited lexemes": dict_node(_edited(vocab), ordered=False),
    }
    return labelled("spacy vocabulary", {"class": type(vocab), **attributes(parts)})


def _vectors(vectors: Any) -> Any:
    return vectors.to_bytes(exclude=["strings"]) if vectors.size else None


def _edited(vocab: Any) -> dict[str, int]:
    """The flags of lexemes that differ from what a new lexeme would get, such as `is_stop`."""
    getters = [(1 << n, get) for n, get in vocab.lex_attr_getters.items() if n < _FLAG_BITS]
    found = {}
    for lexeme in vocab:
        text = lexeme.orth_
        if text and lexeme.flags != sum(bit for bit, get in getters if get(text)):
            found[text] = lexeme.flags
    return found
