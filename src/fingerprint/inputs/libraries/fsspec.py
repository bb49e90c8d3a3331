"""What goes through fsspec to another machine. Versions come from the program's own requests."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import inspect
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from ...rules.remote import Address, Info, address_in, info_of_response
from ...runs import Run
from .. import remote, workers
from ..callers import paths_in
from ..context import unwatched
from ..entries import on_entry
from ..events import MADE, READ
from ..places import never_counts
from ..reporting import Reporter, notice
from ..taps import Arguments, reads_urls, tap, wrap

_READS = ("info", "open", "open_async", "cat_file", "get_file", "cp_file")
_QUESTIONS = ("exists", "isfile", "isdir", *remote.LISTINGS)
_WRITES = ("pipe_file", "put_file", "touch", "rm", "rm_file")
_OTHERS = ("mkdir", "makedirs")  # what these ask on the way is no input
_PATH_NAMES = ("path", "rpath", "url", "path1")
_NOT_YET: Any = object()


class _Request:
    """The outermost call to a file system. Those inside it only tell it what they have learnt."""

    def __init__(self, verb: str, fs: Any, arguments: Arguments) -> None:
        self.verb, self.fs, self.arguments = verb, fs, arguments
        self.path = arguments.get(verb == "put_file", *_PATH_NAMES)
        self.mode = str(arguments.get(1, "mode") or "r") if verb.startswith("open") else "r"
        self.result: Any = _NOT_YET
        self.info: Any = _NOT_YET
        self.sent: list[Info] = []  # with the content, which may have come in parts

    @property
    def lacks_version(self) -> bool:
        has_version = self.sent or self.info is not _NOT_YET
        return self.verb in _READS[1:] and "r" in self.mode and not has_version

    @property
    def asks_first(self) -> bool:
        """S3 sends the version with the content, and an open file has asked for it itself."""
        return self.lacks_version and self.verb != "open" and not hasattr(self.fs, "call_s3")

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        token, failure = _outermost.set(self), _NOT_YET
        try:
            with unwatched():  # its configuration and credentials are no input
                yield
        except Exception as error:
            failure = None if isinstance(error, FileNotFoundError) else remote.UNREACHABLE
            raise
        finally:
            _outermost.reset(token)
            if self.result is not _NOT_YET or failure is not _NOT_YET:
                notice(self._report, sys._getframe(2), failure)

    def _report(self, reporter: Reporter, failure: Any) -> None:
        verb, arguments = self.verb, self.arguments
        for path in paths_in(self.path) if verb not in _OTHERS else ():
            address = address_in(self.fs, path)
            if never_counts(address.url) or arguments.named.get("version_id") or "a" in self.mode:
                continue  # our own store, a version that cannot change, or a log
            if verb in _WRITES or "r" not in self.mode:
                for written in self._written(address):
                    reporter.send(remote.event(MADE, written))
                continue
            if verb in _QUESTIONS:
                address = address._replace(ask=[verb, self._options()])
            for value in self._values() if failure is _NOT_YET else [failure]:
                reporter.send(remote.event(READ, address, value))
        if verb == "cp_file":
            reporter.send(remote.event(MADE, address_in(self.fs, arguments.get(1, "path2"))))
        elif verb == "get_file":
            reporter.write_all(arguments.get(1, "lpath"))
        elif verb == "put_file":
            reporter.read_all(arguments.get(0, "lpath"))

    def _values(self) -> list[str | None]:
        if self.verb in _QUESTIONS:
            return [remote.answer_value(self.result)]
        infos = self.sent or [self.result if self.verb == "info" else self.info]
        return [remote.UNREACHABLE if i is _NOT_YET else remote.object_value(i) for i in infos]

    def _options(self) -> dict[str, Any]:
        """Those that decide which names are listed."""
        options = {name: self.arguments.named.get(name) for name in ("prefix", "versions")}
        if self.verb in ("find", "glob"):
            options["maxdepth"] = self.arguments.get(1, "maxdepth")
        if self.verb == "find":
            options["withdirs"] = self.arguments.get(2, "withdirs")
        return {name: value for name, value in options.items() if value}

    def _written(self, address: Address) -> Iterator[Address]:
        is_glob = self.verb == "rm" and "*" in address.url
        yield address._replace(ask=["glob", {}]) if is_glob else address
        if self.verb == "rm" and self.arguments.get(1, "recursive") and not is_glob:
            yield address._replace(ask=["find", {}])


_outermost: contextvars.ContextVar[_Request | None] = contextvars.ContextVar("fs", default=None)


def _is_remote(fs: Any) -> bool:
    """Archives and caches hand on to another file system, which is heard by itself."""
    protocols = [fs.protocol] if isinstance(fs.protocol, str) else fs.protocol
    return not {"file", "local", "data"} & {*protocols} and not {"fs", "fo"} & vars(fs).keys()


def _learn(verb: str, fs: Any, args: tuple[Any, ...], result: Any) -> Any:
    request = _outermost.get()
    if request and verb == "info" and args and fs is request.fs and request.lacks_version:
        if fs._strip_protocol(args[0]) == fs._strip_protocol(request.path):
            request.info = result
    return result


def _call(verb: str, method: Callable[..., Any], fs: Any, /, *args: Any, **kwargs: Any) -> Any:
    if _outermost.get() or not _is_remote(fs) or not workers.delegating():
        return _learn(verb, fs, args, method(fs, *args, **kwargs))
    request = _Request(verb, fs, Arguments(args, kwargs))
    with request.running():
        if request.asks_first:
            with contextlib.suppress(Exception):  # the read tells the program
                request.info = fs.info(request.path)
        request.result = method(fs, *args, **kwargs)
        if request.lacks_version:
            with contextlib.suppress(Exception):
                request.info = fs.info(request.path)
    return request.result


async def _await(verb: str, method: Any, fs: Any, /, *args: Any, **kwargs: Any) -> Any:
    if _outermost.get() or not _is_remote(fs) or not workers.delegating():
        return _learn(verb, fs, args, await method(fs, *args, **kwargs))
    request = _Request(verb, fs, Arguments(args, kwargs))
    with request.running():
        if request.asks_first:
            with contextlib.suppress(Exception):
                request.info = await fs._info(request.path)
        request.result = await method(fs, *args, **kwargs)
        if request.lacks_version:
            with contextlib.suppress(Exception):
                request.info = await fs._info(request.path)
    return request.result


async def _s3_call(method: Any, fs: Any, /, *args: Any, **kwargs: Any) -> Any:
    response = await method(fs, *args, **kwargs)
    if args[:1] == ("get_object",) and (request := _outermost.get()):
        request.sent.append({"type": "file", "ETag": response.get("ETag")})
    return response


@functools.cache
def _follow(cls: type) -> None:
    for base in cls.__bases__:
        _follow(base)
    members = vars(cls)
    if not hasattr(cls, "_strip_protocol"):
        return
    for verb in (*_READS, *_QUESTIONS, *_WRITES, *_OTHERS):
        for name in (verb, f"_{verb}"):
            if inspect.iscoroutinefunction(members.get(name)):
                wrap(cls, name)(functools.partial(_await, verb))
            elif name == verb and inspect.isfunction(members.get(name)):
                wrap(cls, name)(functools.partial(_call, verb))
    wrap(cls, "_call_s3")(_s3_call)


def _follow_below(cls: Any) -> None:
    _follow(cls)
    for subclass in cls.__subclasses__():
        _follow_below(subclass)


def _making(frame: FrameType) -> None:
    _follow(frame.f_locals["cls"])


def _spec(module: Any) -> None:
    _follow_below(module.AbstractFileSystem)
    on_entry(type(module.AbstractFileSystem).__call__, _making)


def _asyn(module: Any) -> None:
    @wrap(module, "sync")
    def sync(original: Any, loop: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """It runs a coroutine in a thread that all calls share, in a copy of this context."""
        owner = getattr(function, "__self__", None)
        if hasattr(owner, "_strip_protocol"):  # it may be older than our wrappers
            wrapper = getattr(type(owner), function.__name__, None)
            if getattr(wrapper, "__wrapped__", None) is function.__func__:
                function = wrapper.__get__(owner)  # type: ignore[union-attr]
        with Run(workers.delegating()):
            return original(loop, function, *args, **kwargs)


def _pandas(module: Any) -> None:
    @wrap(module, "urlopen")
    def urlopen(original: Any, request: Any, /, *args: Any, **kwargs: Any) -> Any:
        """pandas takes http through urllib."""
        url = getattr(request, "full_url", request)
        value: str | None = remote.UNREACHABLE
        try:
            response = original(request, *args, **kwargs)
            value = remote.object_value(info_of_response(response))
            return response
        except OSError as error:
            value = None if getattr(error, "code", 0) in (404, 410) else value
            raise
        finally:
            if url.startswith("http"):
                event = remote.event(READ, Address(url, {}), value)
                notice(lambda reporter: reporter.send(event), sys._getframe())


def _parquet(reporter: Reporter, arguments: Arguments) -> None:
    """Without options, pandas hands such a URL to pyarrow's own client."""
    if not arguments.named.get("storage_options") and not str(arguments.first).startswith("http"):
        reads_urls(reporter, arguments)


ON_IMPORT = {
    "fsspec.spec": _spec,
    "fsspec.asyn": _asyn,
    "pandas.io.common": _pandas,
    "pandas.io.parquet": lambda module: tap(module, "read_parquet", _parquet),
}
