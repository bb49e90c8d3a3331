"""Objects behind URLs: names for them that hold no credential, and their versions as they are now.

A name is a URL. If that does not say enough, a tab and JSON follow, with the `options` that tell
which server it is on, and for a question about it, what to `ask`.
"""

from __future__ import annotations

import bisect
import collections
import contextlib
import json
import os
import re
import sys
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from xxhash import xxh3_128_hexdigest

from ..tables import ById

Info = Mapping[str, Any]  # as fsspec's `info` gives it

_URL = re.compile(r"(?!file:|local:)[a-z][a-z0-9+_-]+://")
_USER = re.compile(r"(?<=://)(?:[^/:@]*:.*|[^/]*)@", re.DOTALL)  # a password may hold anything
# These say where to look. All other options may be credentials.
_PUBLIC = frozenset(
    "account_name anon endpoint endpoint_url host port profile project region_name "
    "requester_pays version_aware".split()
)
# The other options of these only authorise or tune. Elsewhere they may choose the server.
_KNOWN = frozenset("abfs az gcs gs hf http https s3 s3a".split())
_VERSIONS = "ETag etag md5Hash generation blob_id sha Content-MD5 Digest".split()
_TIMES = "mtime LastModified last_modified Last-Modified modified modify created".split()
_WORTH_A_LISTING = 8
_HTTP_SECONDS = 30


class Unreachable(OSError):
    """Its message has no credential, and neither has any exception chained to it."""


def is_url(text: str) -> bool:
    return _URL.match(text) is not None


def shown(url: str) -> str:
    """Without what may be a credential."""
    if url.startswith(("s3", "gs", "gcs", "az", "abfs", "hf", "memory")):
        return url if ":" not in url.split("/")[2] else _USER.sub("", url)
    url = _USER.sub("", url)
    return url.partition("?")[0] if url.startswith("http") else url


class Address(NamedTuple):
    url: str
    options: dict[str, Any]
    ask: Any = None  # a method of the file system, and its keyword arguments

    @classmethod
    def of(cls, name: str) -> Address:
        url, tab, rest = name.rpartition("\t{")
        more = json.loads("{" + rest) if tab else {}
        return cls(url if tab else name, more.get("options", {}), more.get("ask"))

    @property
    def name(self) -> str:
        more = {key: part for key, part in (("options", self.options), ("ask", self.ask)) if part}
        return f"{self.url}\t{json.dumps(more, sort_keys=True)}" if more else self.url

    @property
    def source(self) -> tuple[str, str]:
        """The same for all objects that one client can reach: the bucket, and the options."""
        return "/".join(self.url.split("/")[:3]), json.dumps(self.options, sort_keys=True)


_used: weakref.WeakValueDictionary[tuple[str, str], Any] = weakref.WeakValueDictionary()
_twins: ById[tuple[int, Any]] = ById()


def address_in(fs: Any, path: Any) -> Address:
    """The file system is remembered, since it has the credentials."""
    address = Address(fs.unstrip_protocol(fs._strip_protocol(path)), _options_of(fs))
    _used[address.source] = fs
    return address


def _options_of(fs: Any) -> dict[str, Any]:
    given = dict(fs.storage_options)
    nested = given.get("client_kwargs")
    options = _public(given)
    if isinstance(nested, dict) and _public(nested):
        options["client_kwargs"] = _public(nested)
    if given.get("token") == "anon":
        options["token"] = "anon"
    others = sorted((key, repr(value)) for key, value in given.items() if key not in options)
    protocols = [fs.protocol] if isinstance(fs.protocol, str) else fs.protocol
    if _KNOWN.isdisjoint(protocols) and (others or fs.storage_args):
        options["others"] = xxh3_128_hexdigest(ascii((fs.storage_args, others)).encode())
    return options


def _public(options: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _USER.sub("", value).partition("?")[0] if isinstance(value, str) else value
        for key, value in options.items()
        if key in _PUBLIC and value and isinstance(value, str | int)
    }


def _program_client(address: Address) -> Any:
    """A file system that the program has for this source, if any."""
    if (fs := _used.get(address.source)) is not None or "fsspec" not in sys.modules:
        return fs
    if address.url.startswith("http"):  # its headers may be meant for another host
        return None
    made = list(_class_of(address)._cache.values())
    return next((fs for fs in reversed(made) if _options_of(fs) == address.options), None)


def _class_of(address: Address) -> Any:
    import fsspec

    return fsspec.get_filesystem_class(address.url.partition("://")[0])


def _client(address: Address) -> Any:
    """A twin of the program's, whose cached listings are neither believed nor disturbed."""
    cls = _class_of(address)
    in_url = cls._get_kwargs_from_urls(address.url) if not address.options else {}
    fs = _used.get(address.source) if in_url else _program_client(address)
    if fs is None:
        if "others" in address.options:
            raise LookupError("the program has not made its file system yet")
        fs = cls(**in_url, **address.options)
    pid, twin = _twins.get(fs) or (0, None)
    if twin is None or pid != os.getpid():
        options = {k: v for k, v in fs.storage_options.items() if k not in ("asynchronous", "loop")}
        twin = type(fs)(*fs.storage_args, **options, skip_instance_cache=True)
        _twins.set(fs, (os.getpid(), twin))
    twin.invalidate_cache()
    twin.dircache.clear()
    return twin


@contextlib.contextmanager
def _reaching(address: Address) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise FileNotFoundError(shown(address.url)) from None
    except Exception as error:  # clients quote URLs and keys, so only the type is passed on
        cause = str(error) if isinstance(error, ImportError) else type(error).__name__
        raise Unreachable(f"{shown(address.url)} cannot be reached ({cause})") from None


def version_of(info: Info) -> str | None:
    """What changes when the object is replaced. None if its server does not say."""
    for key in _VERSIONS:
        if info.get(key):
            return str(info[key]).strip('"')
    for key in _TIMES:
        if info.get(key):
            return f"{info[key]} {info.get('size')}"
    return None


def answer(address: Address) -> Any:
    """What the file system now says to a question. Raises `Unreachable` or `FileNotFoundError`."""
    method, options = address.ask
    with _reaching(address):
        fs = _client(address)
        return getattr(fs, method)(fs._strip_protocol(address.url), **options)


class Contents(NamedTuple):
    objects: dict[str, Info]  # by URL
    listing: Address | None = None  # the question that found them
    names: Iterable[str] = ()  # and its answer


def contents(address: Address) -> Contents:
    """Of an object, a folder or a glob."""
    is_http = address.url.startswith("http")
    if is_http or not re.search(r"[*?[]", address.url.partition("?versionId=")[0]):
        info = infos([address])[0]
        if isinstance(info, Unreachable):
            raise info
        if info is None or info["type"] != "directory":
            return Contents({address.url: info} if info else {})
        listing = address._replace(ask=["find", {}])
    else:
        listing = address._replace(ask=["glob", {}])
    with _reaching(address):
        fs = _client(address)
        found = getattr(fs, listing.ask[0])(fs._strip_protocol(address.url), detail=True)
        names = list(found)
        for path in names:
            if found[path]["type"] == "directory" and "**" not in address.url:
                found |= fs.find(path, detail=True)
        files = {path: info for path, info in found.items() if info["type"] != "directory"}
        return Contents({fs.unstrip_protocol(p): files[p] for p in sorted(files)}, listing, names)


def infos(addresses: Iterable[Address]) -> list[Info | Unreachable | None]:
    """For each, what is there now, in as few requests as can be."""
    addresses = list(addresses)
    sources: dict[tuple[str, str], dict[str, Address]] = collections.defaultdict(dict)
    for address in addresses:
        sources[address.source][address.url] = address
    found: dict[tuple[tuple[str, str], str], Info | Unreachable | None] = {}
    for source, by_url in sources.items():
        try:
            with _reaching(first := next(iter(by_url.values()))):
                found |= {(source, url): info for url, info in _infos(first, list(by_url))}
        except Unreachable as error:  # and it is not tried again for each object
            found |= {(source, url): error for url in by_url}
    return [found[address.source, address.url] for address in addresses]


def _infos(source: Address, urls: list[str]) -> Iterator[tuple[str, Info | None]]:
    if source.url.startswith("http") and _program_client(source) is None:
        yield from ((url, _http_info(url)) for url in urls)
        return
    fs = _client(source)
    paths = {url: fs._strip_protocol(url) for url in urls}
    listed: dict[str, Info | None] = {}
    if len(urls) >= _WORTH_A_LISTING and not source.url.startswith("http"):
        listing = _s3_pages if hasattr(fs, "call_s3") else _folders
        with contextlib.suppress(PermissionError, FileNotFoundError):  # it may allow only reading
            listed.update(listing(fs, sorted(paths.values())))
    for url, path in paths.items():
        try:
            yield url, listed[path] if path in listed else fs.info(path)
        except FileNotFoundError:
            yield url, None


def _folders(fs: Any, paths: list[str]) -> Iterator[tuple[str, Info]]:
    for folder, count in collections.Counter(map(fs._parent, paths)).items():
        if count >= _WORTH_A_LISTING:
            yield from ((info["name"], info) for info in fs.ls(folder, detail=True))


def _s3_pages(fs: Any, paths: list[str]) -> Iterator[tuple[str, Info | None]]:
    """Each page starts at the first key that is still wanted, so a huge bucket costs no more."""
    bucket = paths[0].partition("/")[0]
    wanted = [path.partition("/")[2] for path in paths if "?versionId=" not in path and "/" in path]
    prefix = os.path.commonprefix(wanted)  # noqa: RUF071
    request = {"Bucket": bucket, "Prefix": prefix, **fs.req_kw}
    wanted.reverse()
    last = ""
    while wanted:
        start = max(last, wanted[-1][:-1])
        page = fs.call_s3("list_objects_v2", **request, **({"StartAfter": start} if start else {}))
        tags = {item["Key"]: item.get("ETag") for item in page.get("Contents", ())}
        keys = sorted(tags)
        is_whole = not page.get("IsTruncated")
        if not is_whole and not keys:
            return
        last, before = keys[-1] if keys else "", len(wanted)
        while wanted and (is_whole or wanted[-1] <= last):
            key = wanted.pop()
            beyond = bisect.bisect(keys, f"{key}/")
            if key in tags:
                yield f"{bucket}/{key}", {"type": "file", "ETag": tags[key]}
            elif f"{key}/" in tags or (beyond < len(keys) and keys[beyond].startswith(f"{key}/")):
                yield f"{bucket}/{key}", {"type": "directory"}
            elif is_whole or beyond < len(keys):
                yield f"{bucket}/{key}", None
        if len(wanted) == before:  # it is far off, and is asked for by itself
            wanted.pop()


def _http_info(url: str) -> Info | None:
    """pandas reads such URLs without fsspec, which need not be installed."""
    import urllib.error
    import urllib.request

    try:  # not all servers take HEAD, and a signed URL is for one method
        with urllib.request.urlopen(url, timeout=_HTTP_SECONDS) as response:
            return info_of_response(response)
    except urllib.error.HTTPError as error:
        error.close()
        if error.code in (404, 410):
            return None
        raise


def info_of_response(response: Any) -> Info:
    headers = response.headers
    tags = {key: headers.get(key) for key in ("ETag", "Content-MD5", "Digest", "Last-Modified")}
    return {"type": "file", "size": headers.get("Content-Length"), **tags}
