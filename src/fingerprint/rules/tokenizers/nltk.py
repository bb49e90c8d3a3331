"""NLTK's corpora and tokenizers that fill themselves in on first use."""

from __future__ import annotations

import collections
import inspect
from typing import Any

import nltk
from nltk.corpus.reader.api import CorpusReader
from nltk.corpus.util import LazyCorpusLoader

from ...bytecode.usage import Paths
from ...hashing.node import Node, attributes, labelled
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..code.attributes import view
from ..files import File
from ..instances import instance
from ..reading import class_attribute, required, state_of
from ..unused import as_unused

_RECIPE = ("name", "reader_cls", "args", "kwargs")


@rule(LazyCorpusLoader, CorpusReader)
def corpus(value: Any, scope: Scope) -> Any:
    """A corpus such as `stopwords` turns into its reader on first use.

    Before and after, it counts by how that reader is made and by the content of its files.
    """
    if not _is_lazy(value):
        return instance(value, scope)
    state = state_of(value)
    if issubclass(type(value), LazyCorpusLoader):
        recipe = {name: required(state, f"_LazyCorpusLoader__{name}") for name in _RECIPE}
        root = _find(required(state, "subdir"), recipe["name"])
    else:
        remembered = inspect.getclosurevars(state["_unload"].__func__).nonlocals
        recipe = {name: required(remembered, name) for name in _RECIPE}
        root = required(state, "_root")
    replaced = {
        name: part
        for name, part in state.items()
        if inspect.isfunction(class_attribute(recipe["reader_cls"], name))
    }
    parts = recipe | attributes(replaced) | {"files": _files(root)}
    return labelled("corpus", parts, name=recipe["name"], public=frozenset({"name"}))


def _is_lazy(value: Any) -> bool:
    return issubclass(type(value), LazyCorpusLoader) or "_unload" in state_of(value)


def _find(subdir: str, name: str) -> Any:
    """Where the loader would find the corpus now: in a folder, or else in a zip file."""
    for place in (name, f"{name.partition('/')[0]}.zip/{name}/"):
        try:
            return nltk.data.find(f"{subdir}/{place}")
        except LookupError:
            continue
    return None


def _files(root: Any) -> File | None:
    if root is None:  # not downloaded, which is usual for the translations that WordNet names
        return None
    return File(root.zipfile.filename if hasattr(root, "zipfile") else root.path)


@view.register(LazyCorpusLoader)
@view.register(CorpusReader)
def corpus_view(value: Any, detail: tuple[Paths, bool], scope: Scope) -> Any:
    """The attributes that code reads from a corpus are not there until it has loaded."""
    return value if _is_lazy(value) else view.dispatch(object)(value, detail, scope)


@rule("nltk.RegexpTokenizer")
def regexp_tokenizer(value: Any, scope: Scope) -> Node:
    return as_unused(value, scope, reset={"_regexp": None})


@rule("nltk.PunktParameters")
def sentence_parameters(value: Any, scope: Scope) -> Node:
    # Looking a word up adds it, with no flags.
    flagged = {word: flags for word, flags in value.ortho_context.items() if flags}
    return as_unused(value, scope, reset={"ortho_context": collections.defaultdict(int, flagged)})
