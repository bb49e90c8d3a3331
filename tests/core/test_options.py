"""What users ask of a cached function beyond its key: expiry, a filter, checks and pickling."""

import asyncio
import datetime
import logging
import os
import pickle
import random
import stat
import time
import warnings

import cloudpickle
import numpy as np
import pytest

import fingerprint as fp
from support import python, running, write

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


class World:
    """Something outside the program, such as a server. No key holds it."""

    def __init__(self, *answers):
        self.answers = list(answers)
        self.asked = 0

    def ask(self):
        self.asked += 1
        return self.answers[min(self.asked, len(self.answers)) - 1]

    def __fingerprint__(self):
        return "world"


def asking(*answers, **options):
    world = World(*answers)

    def ask():
        return world.ask()

    return fp.cached(ignore=["world"], **options)(ask), world


def travel(monkeypatch, days):
    later = time.time() + days * 86400
    monkeypatch.setattr(time, "time", lambda: later)


@pytest.mark.parametrize("week", ["7d", "1 week", datetime.timedelta(weeks=1)])
def test_a_result_expires_by_its_age_and_not_by_its_last_use(monkeypatch, week):
    ask, _ = asking("first", "second", expires=week)
    assert ask() == "first"
    travel(monkeypatch, 6)
    assert ask() == "first"
    travel(monkeypatch, 2)
    assert [change.message for change in ask.why()] == ["its entry has expired"]
    assert [ask(), ask()] == ["second", "second"]


def test_a_result_that_keep_refuses_is_returned_and_not_stored():
    ask, world = asking(None, "reply", keep=lambda result: result is not None)
    assert [ask(), ask(), ask(), world.asked] == [None, "reply", "reply", 2]


def test_keep_applies_to_async_functions():
    world = World(None, "reply")

    @fp.cached(ignore=["world"], keep=bool)
    async def ask():
        return world.ask()

    assert [asyncio.run(ask()) for _ in range(3)] == [None, "reply", "reply"]
    assert world.asked == 2


def test_a_keep_that_raises_loses_no_result():
    ask, _ = asking("reply", keep=lambda result: result["status"])
    with pytest.warns(fp.CacheWarning, match="keep= raised TypeError"):
        assert ask() == "reply"


def test_expires_and_keep_enter_no_key():
    plain, _ = asking(1)
    fussy, _ = asking(1, expires="1d", keep=lambda result: result > 0)
    assert plain.key() == fussy.key()
    assert fp.hash_object(plain) == fp.hash_object(fussy)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"expires": "6M"}, "ambiguous"),
        ({"expires": "soon"}, "expected an age"),
        ({"expires": 7}, "such as '7d'"),
        ({"expires": datetime.timedelta(days=-1)}, "negative"),
        ({"keep": True}, "takes a function"),
    ],
)
def test_a_bad_option_is_refused_at_once(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        fp.cached(**options)


def test_verify_warns_with_the_difference_and_stores_the_new_result(monkeypatch):
    ask, world = asking({"price": 3}, {"price": 4})
    ask()
    monkeypatch.setenv("FINGERPRINT_VERIFY", "1")
    with pytest.warns(fp.CacheWarning, match=r"result\['price'\] +3 → 4"):
        assert ask() == {"price": 4}
    assert ask() == {"price": 4}  # computed again, and in agreement
    monkeypatch.delenv("FINGERPRINT_VERIFY")
    assert (ask(), world.asked) == ({"price": 4}, 3)


def test_verify_checks_its_share_and_leaves_the_programs_generator_alone(monkeypatch):
    ask, world = asking("same")
    ask()
    monkeypatch.setenv("FINGERPRINT_VERIFY", "0.25")
    state = random.getstate()
    for _ in range(200):
        ask()
    assert 10 < world.asked < 110
    assert random.getstate() == state


def test_a_verified_call_changes_state_once(monkeypatch):
    program = """
    import fingerprint as fp
    seen = []
    @fp.cached
    def obj(word):
        seen.append(word)
        return len(seen)
    obj.seen = seen
    """
    for share in ("0", "1", "0"):
        monkeypatch.setenv("FINGERPRINT_VERIFY", share)
        with running(program) as add:
            assert ([add("a"), add("b")], add.seen) == ([1, 2], ["a", "b"])


@pytest.mark.parametrize(
    ("variable", "value"),
    [("VERIFY", "often"), ("VERIFY", "5"), ("VERIFY", "nan"), ("MAX_SIZE", "50")],
)
def test_a_bad_setting_is_named_before_anything_runs(monkeypatch, variable, value):
    ask, world = asking(1)
    monkeypatch.setenv(f"FINGERPRINT_{variable}", value)
    with pytest.raises(ValueError, match=f"FINGERPRINT_{variable}.*{value}"):
        ask()
    assert world.asked == 0


@pytest.mark.parametrize("kept", [False, True])
def test_text_is_kept_only_on_request_and_never_in_the_entry(store, monkeypatch, kept):
    monkeypatch.setenv("FINGERPRINT_VALUES", str(int(kept)))
    size = fp.cached(lambda text: len(text))
    size("private words")
    (change,) = size.why("other words")
    assert ("private words" in change.message) == kept
    holders = [p for p in store.rglob("*") if p.is_file() and b"private words" in p.read_bytes()]
    modes = [(path.suffix, stat.S_IMODE(path.stat().st_mode)) for path in holders]
    assert modes == ([(".values", 0o600)] if kept else [])
    size.clear()
    assert not any(path.exists() for path in holders)


def test_a_warning_about_a_function_comes_once_for_each_function():
    first = fp.cached(lambda n: (n for _ in "x"))
    second = fp.cached(lambda n: (-n for _ in "x"))
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert [next(job(n)) for job in (first, second) for n in (1, 2)] == [1, 2, -1, -2]
    assert len(caught) == 2


def test_each_call_is_logged_once(caplog):
    ask, _ = asking(1)
    with caplog.at_level(logging.INFO, "fingerprint"):
        ask()
        ask()
    assert caplog.messages == [f"miss ask {ask.key()}", f"hit ask {ask.key()}"]


def test_a_costly_key_gets_one_warning_with_the_line_to_paste():
    table, small = np.ones(100 << 20, np.uint8), [1, 2]

    def entry(n):
        return int(table[n]) + small[0]

    with warnings.catch_warnings(record=True, action="always") as caught:
        look_up = fp.cached(lambda n: entry(n))
        assert [look_up(0) for _ in range(7)] == [2] * 7
    (warning,) = caught
    assert str(warning.message).endswith("\n    fp.pin(table)")


def test_a_cheap_key_gets_no_warning_however_quick_the_function():
    double = fp.cached(lambda n: 2 * n)
    assert [double(1) for _ in range(20)] == [2] * 20


def slow(n):
    return n + 1


def test_a_cached_function_under_another_name_is_still_that_function():
    fast = fp.cached(slow)
    holder = type("Holder", (int,), {"following": fast})
    assert (fast.__name__, fast.__wrapped__, holder(1).following()) == ("slow", slow, 2)
    assert fp.hash_object(fast) == fp.hash_object(slow)
    for module in (pickle, cloudpickle):
        copy = module.loads(module.dumps(fast))
        assert (copy(1), copy.key(1)) == (2, fast.key(1))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_cached_function_under_any_name_reaches_a_process_pool(here, method):
    write(
        """
        import functools, multiprocessing, sys, fingerprint as fp
        from concurrent.futures import ProcessPoolExecutor
        def slow(n): return n + 1
        def rebound(n): return n + 2
        rebound = fp.cached(rebound)
        if __name__ == "__main__":
            functions = [fp.cached(slow, expires="1d"), rebound, fp.cached(functools.partial(slow))]
            with ProcessPoolExecutor(1, multiprocessing.get_context(sys.argv[1])) as pool:
                print([(pool.submit(f, 1).result(), bool(f.why(1))) for f in functions])
        """
    )
    assert python("main.py", method).stdout == "[(2, False), (3, False), (2, False)]\n"


def test_a_secret_that_is_read_by_a_computed_name_stays_out_of_the_store(store, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "very secret")
    held = {"key": None}

    @fp.cached
    def log_in(service):
        held["key"] = os.environ[f"{service}_TOKEN"]

    with pytest.warns(fp.CacheWarning, match="SERVICE_TOKEN"):
        log_in("SERVICE")
    assert not [p for p in store.rglob("*") if p.is_file() and b"very secret" in p.read_bytes()]
