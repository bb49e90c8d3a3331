"""Messages are safe to print, and lead to the user's line and to the option at fault."""

import asyncio
import json
import logging
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import fingerprint as fp
from fingerprint import report
from fingerprint.calls import journal


@pytest.mark.parametrize(
    "option",
    [
        {"store": 5},
        {"store": b"cache"},
        {"store": ""},
        {"store": "a\0b"},
        {"ignore": None},
        {"ignore": 5},
        {"ignore": [["x"]]},
        {"keep": "yes"},
        {"expires": 5},
    ],
    ids=repr,
)
def test_a_bad_option_is_named(option):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(option))}= takes"):
        fp.cached(**option)


def test_names_to_ignore_may_come_from_an_iterator():
    decorate = fp.cache_key(ignore=iter(["workers"]))
    for job in (decorate(lambda workers: 1), decorate(lambda workers: 2)):
        assert job.key(1) == job.key(2)


def test_terminal_escapes_are_spelled_out(caplog, capsys):
    def job():
        return threading.Lock()

    job.__name__ = "job\x1b[2J\r"
    with caplog.at_level(logging.INFO, "fingerprint"), pytest.warns(fp.CacheWarning) as caught:
        fp.cached(job)()
    report.tell(job.__name__)
    for text in (caplog.messages[0], str(caught[0].message), capsys.readouterr().err.strip()):
        assert text.isprintable() and r"job\x1b[2J\r" in text


def test_a_warning_from_a_pools_thread_points_at_the_line_that_waits():
    job = fp.cached(lambda n: threading.Lock())
    with pytest.warns(fp.CacheWarning) as caught, ThreadPoolExecutor(1) as pool:
        _, line = list(pool.map(job, [1])), sys._getframe().f_lineno
    assert (caught[0].filename, caught[0].lineno) == (__file__, line)


def test_a_warning_about_an_async_call_points_at_its_await():
    @fp.cached
    async def job():
        return threading.Lock()

    async def main():
        return await job(), sys._getframe().f_lineno

    with pytest.warns(fp.CacheWarning) as caught:
        _, line = asyncio.run(main())
    assert (caught[0].filename, caught[0].lineno) == (__file__, line)


def test_the_journal_keeps_lambdas_apart(tmp_path, monkeypatch):
    (path := tmp_path / "journal").touch()
    monkeypatch.setenv(journal.JOURNAL, str(path))
    one, line = fp.cached(lambda: 1), sys._getframe().f_lineno
    two = fp.cached(lambda: 2)
    assert [one(), one(), two()] == [1, 1, 2]
    names = [json.loads(text)["name"] for text in path.read_text().splitlines()]
    assert names == [f"<lambda> (test_reports.py:{n})" for n in (line, line, line + 1)]
