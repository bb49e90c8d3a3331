"""What a call does to a value that it has just loaded is observed, whatever the spelling."""

import textwrap

import pytest
from reruns import assert_as_uncached, run_program

from support import cases

PRELUDE = """
import functools, heapq, types
def pile(key=0): return [key + n for n in range(9)]
def box(key=0): return types.SimpleNamespace(n=key)
def take(items): return items.pop()
def bump(obj):
    obj.n += 1
    return obj.n
"""
HOLDERS = {
    "a lazy load": """
        value = None
        def work(n):
            global value
            if value is None: value = MAKE()
            return USE
    """,
    "a lazy load with a flag": """
        value, ready = None, False
        def work(n):
            global value, ready
            if not ready:
                value = MAKE()
                ready = True
            return USE
    """,
    "an attribute that is absent": """
        class Holder:
            def get(self):
                if not hasattr(self, "held"): self.held = MAKE()
                return self.held
        holder = Holder()
        def work(n):
            value = holder.get()
            return USE
    """,
    "a cached_property": """
        class Holder:
            @functools.cached_property
            def held(self): return MAKE()
        holder = Holder()
        def work(n):
            value = holder.held
            return USE
    """,
    "a memo": """
        memo = {}
        def work(n):
            key = n % 2
            value = memo.setdefault(key, MAKE(key))
            return USE
    """,
    "an lru_cache": """
        held = functools.cache(lambda key, *, start: MAKE(key))
        def work(n):
            value = held(n % 2, start="a")
            return USE
    """,
}
CHANGES = {
    "heappop": ("pile", "heapq.heappop(value)"),
    "a helper": ("pile", "take(value)"),
    "a bound method": ("pile", "(lambda pop: pop())(value.pop)"),
    "an attribute": ("box", "bump(value)"),
    "only in a later call": ("pile", "take(value) if n > 1 else len(value)"),
}
CALLS = "show(list(map(fp.cached(work), <<[0, 1, 2, 3] ~ [0, 1, 2, 3, 4]>>)))"


@pytest.mark.parametrize(("make", "use"), CHANGES.values(), ids=CHANGES)
@cases(HOLDERS)
def test_a_value_that_is_changed_becomes_ordinary_state(program, make, use):
    program = textwrap.dedent(program).replace("MAKE", make).replace("USE", use)
    first, second = assert_as_uncached(PRELUDE + program + CALLS)
    assert (second.misses, first.warnings, second.warnings) == (1, [], [])


@cases(HOLDERS)
def test_a_value_that_is_only_read_is_neither_stored_nor_loaded_by_a_hit(program):
    program = textwrap.dedent(program).replace("MAKE", "noted").replace("USE", "value[n]")
    prelude = PRELUDE + "def noted(key=0): return show('loaded') or pile(key)\n"
    program = prelude + program + "list(map(fp.cached(work, ignore='show'), range(3)))"
    assert run_program(program).result
    assert run_program(program)[:2] == ([], 0)


def test_a_change_on_the_line_of_the_fill():
    program = """
        memo = {}
        take = fp.cached(lambda key: memo.setdefault(key, [key, 1, 2]).pop())
        show([take(0) for _ in range(<<1 ~ 2>>)])
    """
    assert assert_as_uncached(program)[1].misses == 1


def test_a_queue_that_is_loaded():
    program = """
        import queue
        jobs = None
        @fp.cached
        def take():
            global jobs
            if jobs is None:
                jobs = queue.Queue()
                for n in range(3): jobs.put(n)
            return jobs.get()
        show([take() for _ in range(<<1 ~ 2>>)])
    """
    assert_as_uncached(program)


LOCKED = {
    "a load": "with lock:\n    if held is None: held = [1]\nreturn held",
    "an early return": "with lock:\n    if held is not None: return held\n    held = [1]\n    return held",
    "two tests": "if held is not None: return held\nwith lock:\n    if held is None: held = [1]\n    return held",
    "a memo": "with lock:\n    if n not in memo: memo[n] = [n]\nreturn memo[n]",
    "a memo with two tests": "if n not in memo:\n    with lock:\n        if n not in memo: memo[n] = [n]\nreturn memo[n]",
    "a memo with two blocks": "with lock:\n    if n in memo: return memo[n]\nmade = [n]\nwith lock: memo[n] = made\nreturn made",
}


@cases(LOCKED)
def test_a_lock_hides_no_shape(program):
    program = f"""
import threading
held, memo, lock = None, {{}}, threading.Lock()
def get(n):
    global held
{textwrap.indent(program, "    ")}
show(list(map(fp.cached(lambda n: get(n)[0]), <<[0, 1, 2] ~ [2, 1]>>)))
"""
    assert assert_as_uncached(program)[1].misses == 0


def test_a_lock_makes_no_shape():
    assert_as_uncached("""
        import threading
        held, lock = None, threading.Lock()
        @fp.cached
        def is_first(n):
            global held
            with lock:
                if held is not None: return False
                held = [1]
            return True
        show(list(map(is_first, <<[0, 1] ~ [1, 0]>>)))
    """)


FILES = {
    "read": ("io.BytesIO(b'abc')", "file.read(2)"),
    "lines": ("io.StringIO('a\\nb\\nc\\n')", "next(file)"),
    "written": ("io.StringIO(newline='\\r\\n')", "file.write('a\\n')"),
    "overwritten": ("io.BytesIO(b'abcdef')", "file.write(b'x'), file.truncate(4)"),
    "a subclass": ("type('Upload', (io.BytesIO,), {})(b'abc')", "file.read(1)"),
}


@pytest.mark.parametrize(("make", "use"), FILES.values(), ids=FILES)
def test_a_hit_leaves_a_file_in_memory_as_the_call_did(make, use):
    first, second = assert_as_uncached(f"""
        import io
        file, work = {make}, fp.cached(lambda file: ({use}))
        show(work(file), work(file), file.tell(), file.getvalue())
    """)
    assert (first.warnings, second.misses) == ([], 0)
