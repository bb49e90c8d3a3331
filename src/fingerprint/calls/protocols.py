"""What type checkers see of a decorated function."""

from __future__ import annotations

from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeVar, overload

from ..explain.result import Diff

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R", covariant=True)
T = TypeVar("T")


class Keyed(Protocol[P, R]):
    __name__: str

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def key(self, *args: P.args, **kwargs: P.kwargs) -> str: ...

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(
        self: Keyed[Concatenate[Any, Q], T], instance: object, owner: type, /
    ) -> Keyed[Q, T]: ...


class Cached(Protocol[P, R]):
    __name__: str

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def key(self, *args: P.args, **kwargs: P.kwargs) -> str: ...

    def why(self, *args: P.args, **kwargs: P.kwargs) -> Diff: ...

    def refresh(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def clear(self) -> int: ...

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(
        self: Cached[Concatenate[Any, Q], T], instance: object, owner: type, /
    ) -> Cached[Q, T]: ...
