"""What code reaches without naming it counts, and nothing more."""

import sys
import zipfile

import pytest

from support import assert_differ, assert_same, cases, edit_tests, key

PRELUDE = """
        import argparse, collections, inspect, operator
        class Model:
            "<<Old ~ New>> words."
            def __init__(self, scale): self.scale = scale
            def __getstate__(self): return {}
        args = argparse.Namespace(width=8, inner=argparse.Namespace(depth=2))
"""
READERS = [
    "getattr(m, name)",
    "getattr(m, name, None)",
    "getattr(m, 'sca' + name)",
    "getattr(m, 'SCALE'.lower())",
    "getattr(m, 'a' if name else name)",
    "getattr(args if name else m, name)",
    "getattr([args, m][1], name)",
    "vars(m)",
    "list(map(vars, [m]))",
    "m.__dict__",
    "(args if name else m).__dict__",
    "[getattr(m, field) for field in name]",
    "operator.attrgetter(name)(m)",
    "inspect.getmembers(m)",
    "'{0.scale}'.format(m)",
]
BYSTANDERS = [
    "getattr(m, 'other')",
    "getattr(m, 'other', name.lower())",
    "getattr(name[0], 'other', None)",
    "operator.attrgetter('other')(m)",
    "(m, getattr(args, name))",
    "(m, getattr(args.inner, name))",
    "(m, getattr(collections.abc, name))",
    "(m, vars(args), args.__dict__)",
]


def passed(expression):
    return f"{PRELUDE}        obj = [lambda m, name: {expression}, Model(<<1 ~ 2>>)]"


def captured(expression):
    return f"{PRELUDE}        m = Model(<<1 ~ 2>>)\n        obj = lambda name: {expression}"


@pytest.mark.parametrize("holding", [passed, captured])
@pytest.mark.parametrize("expression", READERS)
def test_reflection_reveals_what_pickling_drops(holding, expression):
    assert_differ(holding(expression))
    assert_same(holding(expression).replace("<<1 ~ 2>>", "1"))  # but not the docstring


@pytest.mark.parametrize("expression", BYSTANDERS)
def test_reflection_on_other_things_reveals_nothing(expression):
    assert_same(passed(expression))


FEATURES = """
## features.py
<<a = 1
b = 2 ~ b = 2
a = 1>>
class Table:
    <<x = 1; y = 2 ~ y = 2; x = 1>>
"""
OWN_FEATURES = "<<a = 1; b = 2 ~ b = 2; a = 1>>\n"
SAME = {
    "globals that are looked up": OWN_FEATURES + "obj = lambda n: (globals()[n], n in globals())",
    "globals given to eval": OWN_FEATURES + "obj = lambda text: eval(text, globals())",
    "module that is looked into": "import features\nobj = lambda n: vars(features).get(n)"
    + FEATURES,
    "module read with getattr": "import features\nobj = lambda n: getattr(features, n)" + FEATURES,
    "class beside an iterated argument": "from features import Table\nobj = lambda row: (Table(), list(vars(row)))"
    + FEATURES,
    "library object that is only called": """
        import json
        decoder = json.JSONDecoder()
        decoder.memo = {"a": <<1 ~ 2>>}
        obj = lambda row, name: decoder.decode(getattr(row, name))
    """,
    "renamed sentinels": """
        <<A ~ X>>, <<B ~ Y>> = object(), object()
        def make(first, last): return lambda which: which is first or last
        obj = make(<<A, B ~ X, Y>>)
    """,
    "sentinels in a set": """
        A, B, C = object(), object(), object()
        KNOWN = <<{A, B, C} ~ {C, B, A}>>
        obj = lambda which: which in KNOWN and which is X
        X = B
    """,
    "vocabulary with a few gaps": """
        words = {f"w{n}": n for n in <<range(1200) ~ reversed(range(1200))>> if n % 50}
        obj = lambda: words
    """,
    "global that no query names": """
        LIMIT, OTHER = 1, <<1 ~ 2>>
        obj = [lambda frame, text: frame.query(text), "OTHER > @LIMIT"]
    """,
    "global that is no table": """
        sales = <<1 ~ 2>>
        obj = lambda db: db.execute("select * from sales")
    """,
}
DIFFER = {
    "globals that are iterated": OWN_FEATURES + "obj = lambda: [n for n in globals()]",
    "module that is iterated": "import features\nobj = lambda: list(vars(features))" + FEATURES,
    "module's dict": "import features\nobj = lambda: features.__dict__.items()" + FEATURES,
    "module passed in": "import features\nobj = [lambda m: list(vars(m)), features]" + FEATURES,
    "class that is iterated": "from features import Table\nobj = lambda: list(vars(Table))"
    + FEATURES,
    "class that iterates itself": """
        class Table:
            <<x = 1; y = 2 ~ y = 2; x = 1>>
            def names(self): return list(vars(type(self)))
        obj = Table()
    """,
    "docstring named by data": """
        def tool(): "<<Old ~ New>> words."
        FIELDS = ["__doc__"]
        obj = lambda: [getattr(tool, field) for field in FIELDS]
    """,
    "library object that is passed on": """
        import json
        decoder = json.JSONDecoder()
        decoder.memo = {"a": <<1 ~ 2>>}
        def read(thing, name): return getattr(thing, name)
        obj = lambda name: read(decoder, name)
    """,
    "sentinel that code compares with": """
        import functools
        FIRST, LAST = object(), object()
        obj = functools.partial(lambda which: which is FIRST, <<FIRST ~ LAST>>)
    """,
    "sentinel on its own": "FIRST, LAST = object(), object()\nobj = [<<FIRST ~ LAST>>]",
    "one sentinel or two": "A = object()\nB = <<A ~ object()>>\nobj = lambda: A is B",
    "instances of a marker class": """
        class Marker:
            def __repr__(self): return "marker"
        FIRST, LAST = Marker(), Marker()
        obj = [lambda which: which is FIRST, <<FIRST ~ LAST>>]
    """,
    "distinct ints that are no ids": """
        sales = {f"shop{n}": n * 7 for n in <<range(1500) ~ reversed(range(1500))>>}
        obj = lambda: sales
    """,
    "distinct keys that are no ids": """
        names = {n: f"user{n}" for n in <<range(5000, 6500) ~ reversed(range(5000, 6500))>>}
        obj = lambda: names
    """,
    "query that arrives as data": """
        LIMIT = <<1 ~ 2>>
        obj = [lambda frame, text: frame.query(text), {"filters": ["x > @LIMIT"]}]
    """,
    "query that a helper runs": """
        LIMIT = <<1 ~ 2>>
        def select(frame, text): return frame.query(text)
        obj = lambda frame: select(frame, "x > @LIMIT")
    """,
    "query among many": """
        LIMIT = <<1 ~ 2>>
        obj = [lambda frame, text: frame.query(text), [{"q": "x"}] * 900 + [{"q": "x > @LIMIT"}]]
    """,
}
test_same, test_differ, test_processes = edit_tests(SAME, DIFFER)


@cases(
    {"its own package": "import job\nobj = job.run", "a plugin": "obj = lambda n: __import__(n)"}
)
def test_a_computed_import_sees_into_a_zip(program, tmp_path, monkeypatch):
    def key_with(step):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        folder.mkdir()
        with zipfile.ZipFile(folder / "job.zip", "w") as archive:
            archive.writestr("job/__init__.py", "run = lambda name: __import__('job.' + name)")
            archive.writestr("job/step.py", step)
        with monkeypatch.context() as patch:
            patch.syspath_prepend(folder / "job.zip")
            found = key(program)
        sys.modules.pop("job", None)
        return found

    assert key_with("N = 1") == key_with("N = 1  # one") != key_with("N = 2")
