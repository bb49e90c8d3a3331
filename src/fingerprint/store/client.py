"""Talks to a shared store: within time limits, and with no password in any message."""

from __future__ import annotations

import contextlib
import os
import queue
import re
import threading
import time
import urllib.parse
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_PATIENCE = 5.0
_PAUSES = (0.1, 0.3, 0.9)
_TO_BUILD = 60.0  # a client loads large tables, and may search for credentials
_S3 = {"connect_timeout": 3, "read_timeout": 15, "retries": {"max_attempts": 1}}
# A password may hold any character, so it runs to the last @.
_USER = re.compile(r"//(?:[^/:@]*:(.*)|([^/]*))@", re.DOTALL)


class Client:
    def __init__(self, url: str) -> None:
        self._url = url
        self.shown = _USER.sub("//", url).partition("?")[0]
        self.protocol = url.partition("://")[0]
        self.is_s3 = self.protocol in ("s3", "s3a")
        self._connections: dict[int, tuple[Any, str]] = {}
        try:
            import fsspec

            fsspec.get_filesystem_class(self.protocol.partition("::")[0])
        except ImportError as error:
            hint = "; install the extra [s3]" if self.is_s3 else ""
            raise ImportError(f"the store {self.shown} cannot be used: {error}{hint}") from error

    def ask(self, request: Callable[[Any, str], T]) -> T:
        """Call `request` with the file system and the store's root in it, for five seconds."""
        return self._send(lambda *given: _in_time(lambda: request(*given), _PATIENCE, tuple))

    def transfer(self, request: Callable[[Any, str], T], progress: Callable[[], Any]) -> T:
        """It is abandoned when the value of `progress` stays the same, which moves in parts."""
        return self._send(lambda *given: _in_time(lambda: request(*given), 3 * _PATIENCE, progress))

    def ask_patiently(self, request: Callable[[Any, str], T]) -> T:
        """For what may rightly take long and shows no progress. The client's own limits apply."""
        return self._send(request)

    def _send(self, request: Callable[[Any, str], T]) -> T:
        """A busy server refuses some requests, so one that fails quickly is made again."""
        fs, root = self._connection()
        start = time.monotonic()
        for pause in _PAUSES:
            try:
                return self._guarded(lambda: request(fs, root))
            except ConnectionError:
                if time.monotonic() - start >= _PATIENCE:
                    raise
            time.sleep(pause)
        return self._guarded(lambda: request(fs, root))

    def _connection(self) -> tuple[Any, str]:
        if os.getpid() not in self._connections:  # one inherited through fork does not work
            connection = self._guarded(lambda: _in_time(self._connect, _TO_BUILD, tuple))
            self._connections[os.getpid()] = connection
        return self._connections[os.getpid()]

    def _connect(self) -> tuple[Any, str]:
        import fsspec

        # The listing cache would hide what other machines write.
        options: dict[str, Any] = {"use_listings_cache": False, "skip_instance_cache": True}
        if self.is_s3:
            configured = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
            options["config_kwargs"] = _S3 | configured
        elif self.protocol in ("sftp", "ssh"):  # these hand unknown options to paramiko
            options = {"timeout": _PATIENCE}
        fs, path = fsspec.core.url_to_fs(self._url, **options)
        if self.is_s3:
            fs.retries = 2
            fs.connect()
        return fs, path.rstrip("/")

    def _guarded(self, work: Callable[[], T]) -> T:
        try:
            return work()
        except Exception as error:
            kind: type[OSError] = ConnectionError
            if isinstance(error, FileNotFoundError):
                kind = FileNotFoundError
            elif isinstance(error, PermissionError):
                kind = PermissionError
            text = self._without_secrets(f"{type(error).__name__}: {error}")
        raise kind(text)  # out here, so that the client's own error is not chained to it

    def _without_secrets(self, text: str) -> str:
        """Clients quote the URL, or any piece that they took for a host, a bucket or a path."""
        match = _USER.search(self._url)
        password = (match[1] or match[2] or "") if match else ""
        query = self._url[match.end() if match else 0 :].partition("?")[2]
        pieces = {password, query, *re.split(r"[/@:?#]", password)}
        pieces |= {urllib.parse.unquote(piece) for piece in pieces}
        pieces |= {urllib.parse.quote(piece, safe) for piece in pieces for safe in ("", "/")}
        for piece in sorted(filter(None, pieces), key=len, reverse=True):
            pattern = re.escape(piece)
            if len(piece) < 4:  # or it would be found in every word
                pattern = rf"(?<!\w){pattern}(?!\w)"
            text = re.sub(pattern, "…", text, flags=re.IGNORECASE)
        return text


def _in_time(work: Callable[[], T], seconds: float, progress: Callable[[], Any]) -> T:
    """Clients retry for minutes, and each has options of its own to stop that.

    The thread is a daemon, since an executor would wait for it when the program ends.
    """
    answers: queue.SimpleQueue[tuple[Any, Exception | None]] = queue.SimpleQueue()

    def run() -> None:
        try:
            answers.put((work(), None))
        except Exception as error:
            answers.put((None, error))

    seen, quiet = progress(), 0.0
    threading.Thread(target=run, daemon=True).start()
    while quiet < seconds:
        with contextlib.suppress(queue.Empty):
            result, error = answers.get(timeout=0.5)
            if error:
                raise error
            return result  # type: ignore[no-any-return]
        before, seen = seen, progress()
        quiet = quiet + 0.5 if seen == before else 0.0
    raise TimeoutError(f"no answer in {seconds:.0f} seconds")
