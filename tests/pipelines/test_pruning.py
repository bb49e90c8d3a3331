"""A step's life in the store. Windows neither renames nor removes a file that is mapped."""

import gc

import pytest
from probes import WORDS, assert_alike, run, texts
from storing import cache

import fingerprint as fp
import fingerprint.datasets

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


@pytest.mark.parametrize("step", ["map", "filter"])
def test_a_step_is_run_rerun_grown_and_pruned(step, probe, store):
    grown = [*WORDS, "x", "y"]
    assert [run(step, texts(words), probe) for words in (WORDS, WORDS, grown)] == [12, 0, 2]
    assert run(step, texts(grown[::-1]), probe) == 0
    cache("verify", status=0)
    gc.collect()
    cache("prune", "--max-size", "0", status=0)
    assert not [*store.rglob("*.entry"), *store.rglob("*.arrow")]
    assert run(step, texts(grown), probe) == 14


def test_a_result_in_use_outlives_a_refresh_and_a_prune():
    rows, upper = texts(WORDS), lambda row: {"label": row["text"].upper()}
    results = [fp.datasets.map(rows, upper)]
    results.append(fp.datasets.map(rows, upper, load_from_cache_file=False))
    cache("prune", "--max-size", "0", status=0)
    results.append(fp.datasets.map(rows, upper))
    for result in results:
        assert_alike(result, rows.map(upper))


def test_an_edited_file_computes_the_row_that_read_it(here, probe):
    def read(row):
        probe(row["text"])
        return {"content": (here / "data" / row["text"]).read_text()}

    (here / "data").mkdir()
    for name in "abc":
        (here / "data" / name).write_text(name)
    assert fp.datasets.map(texts("abc"), read)["content"][:] == ["a", "b", "c"]
    (here / "data" / "b").write_text("B")
    assert fp.datasets.map(texts("abc"), read)["content"][:] == ["a", "B", "c"]
    assert probe.count == 4
