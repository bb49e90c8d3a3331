"""What pandas and DuckDB reach behind the code's back."""

import numpy as np
import pandas as pd
import pytest

import fingerprint as fp
from fingerprint.explain.flat import flatten
from fingerprint.hashing.graph import build
from support import assert_differ, assert_same, running

FRAME = pd.DataFrame({"x": [1, 2]})
TABLES = """
        import duckdb, pandas as pd
        sales, other = pd.DataFrame({"x": [SALES]}), pd.DataFrame({"x": [OTHER]})
        obj = """


@pytest.mark.parametrize(
    "code",
    [
        'lambda: duckdb.connect().execute("select * from sales").fetchall()',
        'lambda: duckdb.query("select * from sales").fetchall()',
        '[lambda text: duckdb.sql(text).fetchall(), "select * from sales"]',
        '[lambda name: duckdb.execute(f"select * from {name}").fetchall(), "sales"]',
    ],
)
def test_a_table_that_sql_names_counts(code):
    edited = (TABLES + code).replace("SALES", "<<1 ~ 2>>").replace("OTHER", "1")
    with running(edited) as obj:
        function, *arguments = obj if isinstance(obj, list) else [obj]
        assert function(*arguments) == [(1,)]
    assert_differ(edited)
    assert_same((TABLES + code).replace("SALES", "1").replace("OTHER", "<<1 ~ 2>>"))


@pytest.mark.parametrize(
    "subject", [FRAME, lambda file: pd.read_csv(file).top()], ids=["held", "made by the code"]
)
def test_a_method_that_is_patched_onto_a_frame_counts(subject, monkeypatch):
    keys = {fp.hash_object(subject)}
    for method in (lambda self: self.max(), lambda self: self.min()):
        monkeypatch.setattr(pd.DataFrame, "top", method, raising=False)
        keys.add(fp.hash_object(subject))
    assert len(keys) == 3


def test_an_accessor_of_the_projects_counts(monkeypatch):
    monkeypatch.setattr(pd.DataFrame, "_accessors", set(pd.DataFrame._accessors))
    keys = set()
    for factor in (1, 2):
        pd.api.extensions.register_dataframe_accessor("scaled")(type("Scaled", (), {"by": factor}))
        keys.add(fp.hash_object(FRAME))
        del pd.DataFrame.scaled
    assert len(keys) == 2


def test_a_function_that_a_package_passes_on_counts_when_it_is_replaced(monkeypatch):
    def centre(values):
        return np.mean(np.abs(values))

    before = build(centre)
    assert {part.kind for part in before.root.values} == {"code", "library module"}
    monkeypatch.setattr(np, "mean", np.median)
    assert fp.hash_object(centre) != before.key


DAYS = pd.to_datetime(["2020-01-01", "2020-01-03", "2020-02-01"])
WITHOUT_VERSION = {
    "range": pd.RangeIndex(3),
    "text": pd.Index(["a", None]),
    "dates": DAYS,
    "dates in a zone": DAYS.tz_localize("Europe/Oslo"),
    "durations": DAYS - DAYS[0],
    "intervals": pd.interval_range(0, 3),
    "categories": pd.CategoricalIndex(["a", "b"]),
    "levels": pd.MultiIndex.from_tuples([("a", 1), ("b", 2)]),
}
WITH_VERSION = {
    "dates with a frequency": pd.date_range("2020-01-01", periods=3),
    "durations with a frequency": pd.timedelta_range("1D", periods=3),
    "periods": pd.period_range("2020-01", periods=3, freq="M"),
    "objects of pandas": pd.Index([DAYS[0], pd.NA], dtype=object),
}


@pytest.mark.parametrize("name", WITHOUT_VERSION | WITH_VERSION)
def test_which_indexes_hold_the_version_of_pandas(name):
    nodes = flatten(build((WITHOUT_VERSION | WITH_VERSION)[name]).root)
    libraries = {node.name for node in nodes if node.kind == "library"}
    assert ("pandas" in libraries) == (name in WITH_VERSION)


def test_a_method_that_is_patched_onto_series_counts_if_code_may_call_it(monkeypatch):
    caller, bystander = [lambda frame: frame.x.top(), FRAME], [lambda frame: frame.x.sum(), FRAME]
    caller_keys, bystander_keys = set(), set()
    for method in (lambda self: self.max(), lambda self: self.min()):
        monkeypatch.setattr(pd.Series, "top", method, raising=False)
        caller_keys.add(fp.hash_object(caller))
        bystander_keys.add(fp.hash_object(bystander))
    assert (len(caller_keys), len(bystander_keys)) == (2, 1)
