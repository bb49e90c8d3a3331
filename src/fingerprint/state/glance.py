"""A look at a call's state that takes microseconds, where a new key would take milliseconds."""

from __future__ import annotations

import gc
from operator import is_
from typing import Any

from ..rules.reading import instance_dict
from . import containers
from .keyed import KeyedState

_MOST_ITEMS = 256  # of a longer container, only the length is looked at


class Glance:
    """Sees a variable that is bound anew, and a container that is edited.

    It can miss a change, such as one inside an array, so only a new key shows that there is none.
    """

    def __init__(self, keyed: KeyedState) -> None:
        survey = keyed.survey
        self._namespaces: list[dict[str, Any]] = []
        self._names: list[str] = []
        self._containers = [obj for obj in survey.subjects.values() if _is_builtin(obj)]
        self._entered = [obj for obj in self._containers if len(obj) <= _MOST_ITEMS]
        for _, _, variable in survey.held:
            if variable.ident in keyed.overlooked:
                continue
            if variable.where == "free":
                self._entered.append(variable.holder)
            elif variable.where != "local":
                is_global = variable.where == "global"
                namespace = variable.holder if is_global else instance_dict(variable.holder)
                if type(namespace) is dict:
                    self._namespaces.append(namespace)
                    self._names.append(variable.name)
        self.renew()

    def renew(self) -> None:
        """From now on, compare with the state as it is."""
        self._lengths, self._objects = list(map(len, self._containers)), self._held()

    def _held(self) -> list[Any]:
        return [*map(dict.get, self._namespaces, self._names), *gc.get_referents(*self._entered)]

    def sees_a_change(self) -> bool:
        if list(map(len, self._containers)) != self._lengths:
            return True
        return not all(map(is_, self._held(), self._objects))


def _is_builtin(obj: Any) -> bool:
    """Whether it is a container whose length no code of its own gives."""
    base = containers.base_of(obj)
    return base is not None and type(obj).__len__ is base.__len__
