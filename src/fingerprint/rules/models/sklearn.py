"""scikit-learn estimators, fitted or not."""

from __future__ import annotations

from typing import Any

from ...hashing.errors import UnhashableError
from ...hashing.node import Node, labelled
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..instances import described
from ..reading import state_of


@rule("sklearn.BaseEstimator")
def estimator(value: Any, scope: Scope) -> Node:
    # Text vectorizers keep the id() of their stop words.
    return described(value, state_of(value), drop={"_stop_words_id"})


@rule("sklearn.BinaryTree64", "sklearn.BinaryTree32")
def neighbour_tree(value: Any, scope: Scope) -> Node:
    state = value.__getstate__()
    counters = (*value.get_tree_stats(), value.get_n_calls())  # they grow with each query
    if state[7:11] != counters:
        raise UnhashableError("this version of scikit-learn lays its trees out differently")
    return labelled("neighbour tree", {"class": type(value), "state": state[:7] + state[11:]})
