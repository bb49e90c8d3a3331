"""Each `ignore=` that a warning or an error offers is complete, and works when it is pasted."""

import re

import pytest
from reruns import run_program

import fingerprint as fp
from support import cases

# `OPTIONS` is where the hint goes.
REFUSED = {
    "two arrays": """
        import numpy as np
        a, b = np.zeros(10_000), np.zeros(10_000)
        fp.cached(lambda: (a.fill(1), b.fill(1)), OPTIONS)()
    """,
    "attributes of self": """
        import numpy as np
        class Model:
            def __init__(self): self.a, self.b = np.zeros(10_000), iter([1])
            @fp.cached(OPTIONS)
            def run(self):
                self.a.fill(1), next(self.b)
                self.lines = (n for n in "ab")
        Model().run()
    """,
    "attributes of a bound method's object": """
        import numpy as np
        class Model:
            def __init__(self): self.a, self.b = np.zeros(10_000), np.zeros(10_000)
            def run(self): self.a.fill(1), self.b.fill(1)
        fp.cached(Model().run, OPTIONS)()
    """,
    "an object that is called": """
        import numpy as np
        class Filler:
            def __init__(self): self.a = np.zeros(10_000)
            def __call__(self): self.a.fill(1)
        fp.cached(Filler(), OPTIONS)()
    """,
    "a captured bound method": """
        import numpy as np
        class Model:
            def __init__(self): self.a = np.zeros(10_000)
            def run(self): self.a.fill(1)
        run = Model().run
        fp.cached(lambda: run(), OPTIONS)()
    """,
    "an object in an object": """
        import numpy as np, types
        job = types.SimpleNamespace(part=types.SimpleNamespace(a=np.zeros(10_000), b=np.zeros(10_000)))
        fp.cached(lambda: (job.part.a.fill(1), job.part.b.fill(1)), OPTIONS)()
    """,
    "an object in a list": """
        import numpy as np, types
        jobs = [types.SimpleNamespace(a=np.zeros(10_000))]
        fp.cached(lambda: jobs[0].a.fill(1), OPTIONS)()
    """,
    "a class's attribute": """
        import numpy as np
        class Model:
            a = np.zeros(10_000)
            def run(self): self.a.fill(1)
        fp.cached(lambda: Model().run(), OPTIONS)()
    """,
    "a helper's closure": """
        def make():
            numbers = iter([1, 2])
            return lambda: next(numbers)
        take = make()
        fp.cached(lambda: take(), OPTIONS)()
    """,
    "a global that a method uses": """
        numbers = iter([1, 2])
        class Model:
            def run(self): return next(numbers)
        fp.cached(lambda model: model.run(), OPTIONS)(Model())
    """,
    "keyword arguments": """
        import numpy as np
        fp.cached(lambda **options: options["out"].fill(1), OPTIONS)(out=np.zeros(10_000))
    """,
    "beside a name that is ignored already": """
        a, b = iter([1]), iter([1])
        fp.cached(lambda: (next(a), next(b)), **dict(ignore=["a"]) | dict(OPTIONS))()
    """,
    "values that cannot be pickled": """
        import threading
        @fp.cached(OPTIONS)
        def start():
            global lock, lines
            lock, lines = threading.Lock(), (n for n in "ab")
        start()
    """,
    "an addition that cannot be pickled": """
        readers = []
        fp.cached(lambda: readers.append(n for n in "ab"), OPTIONS)()
    """,
    "tasks that overlap": """
        import asyncio
        order, seen = [], set()
        @fp.cached(OPTIONS)
        async def step(n):
            order.insert(0, n), seen.add(n)
            await asyncio.sleep(0)
        async def main(): await asyncio.gather(step(1), step(2))
        asyncio.run(main())
    """,
    "a value from the environment": """
        import os
        class Client:
            @fp.cached(OPTIONS)
            def ask(self): self.headers = {"auth": "Bearer " + os.environ["HINT_TOKEN"]}
        Client().ask()
    """,
    "a value from the environment in a log": """
        import os
        NAME, sent = "HINT_TOKEN", []
        fp.cached(lambda: sent.append(os.getenv(NAME).encode()), OPTIONS)()
    """,
}
WITHOUT_A_NAME = {
    "an argument of a partial": """
        import functools, numpy as np
        def fill(array): array.fill(1)
        fp.cached(functools.partial(fill, array=np.zeros(10_000)))()
    """,
    "a helper's default": """
        def take(numbers=iter([1, 2])): return next(numbers)
        fp.cached(lambda: take())()
    """,
}
UNREADABLE = {
    "a connection in an attribute": """
        import sqlite3
        class Store:
            def __init__(self): self.db = sqlite3.connect(":memory:")
            @fp.cached(OPTIONS)
            def ask(self): return self.db.execute("select 1").fetchone()
        Store().ask()
    """,
    "a connection in a captured object": """
        import sqlite3, types
        store = types.SimpleNamespace(db=sqlite3.connect(":memory:"), n=1)
        fp.cached(lambda: (store.db.total_changes, store.n), OPTIONS)()
    """,
}


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("HINT_TOKEN", "sk-0123456789")


def assert_works(program, advice):
    (option,) = re.findall(r"ignore=\[.*\]", advice)
    first, second = (run_program(program.replace("OPTIONS", option)) for _ in range(2))
    assert (first.warnings, second.misses) == ([], 0)


@cases(REFUSED)
def test_a_warning_s_hint(program, store):
    (warning,) = run_program(program.replace("OPTIONS", "")).warnings
    assert_works(program, warning)
    assert not any(b"sk-0123" in file.read_bytes() for file in store.rglob("*") if file.is_file())


@cases(WITHOUT_A_NAME)
def test_there_is_no_hint_where_ignore_cannot_help(program):
    (warning,) = run_program(program).warnings
    assert "ignore" not in warning


@cases(UNREADABLE)
def test_an_error_s_hint(program):
    with pytest.raises(fp.UnhashableError) as caught:
        run_program(program.replace("OPTIONS", ""))
    assert_works(program, caught.value.fix)


def test_a_call_that_only_reads_the_environment_is_stored():
    program = """
        import os
        sizes = []
        fp.cached(lambda: sizes.append(len(os.environ["HINT_TOKEN"])))()
    """
    assert [run_program(program)[1:] for _ in range(2)] == [(1, []), (0, [])]
