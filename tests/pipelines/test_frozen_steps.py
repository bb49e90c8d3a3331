"""Segments and whole results of functions that are not pinned, as release 0.2 stored them."""

import os
import shutil
import warnings
from pathlib import Path
from unittest import mock

import pytest

import fingerprint as fp
from frozen import steps_0_2 as steps
from support import FROZEN

pytestmark = [
    pytest.mark.python("3.11"),
    pytest.mark.filterwarnings("error::fingerprint.CacheWarning"),
]

EVERY_STEP = {name: (step, steps.STORED) for name, step in steps.STEPS.items()} | {
    "with_indices": (steps.with_indices, steps.STORED),
    "repeated": (steps.repeated, [1, 1, 2, 1]),
    "appending": (steps.appending, steps.STORED),
}


@pytest.fixture(autouse=True)
def released(store, here):
    shutil.copytree(FROZEN / "store-steps-0.2", store, dirs_exist_ok=True)
    steps.write_files()


@pytest.fixture
def computed(capsys):
    """The numbers of the rows that a step computes, once its result is shown to be right."""

    def run(step, numbers):
        steps.lengths.clear()
        with mock.patch.dict(os.environ, FINGERPRINT_DISABLE="1"):
            expected = contents(step(numbers))
        capsys.readouterr()
        steps.lengths.clear()
        with warnings.catch_warnings():
            if step is steps.appending:  # its rows lack what they added to the list
                warnings.simplefilter("ignore", fp.CacheWarning)
            assert contents(step(numbers)) == expected
        return sorted(map(int, capsys.readouterr().out.split()))

    return run


def contents(rows):
    return rows.with_format("arrow")[:].to_pylist(), rows.features, rows.format


def keep_only(store, segments):
    for entry in list(store.rglob("*.entry")):
        if (b'"segment": {' in entry.read_bytes()) != segments:
            entry.unlink()


@pytest.mark.needs("datasets>=5")  # its key holds the options, and older releases have fewer
@pytest.mark.parametrize(("step", "numbers"), EVERY_STEP.values(), ids=EVERY_STEP)
def test_a_whole_result_serves_without_its_segments(step, numbers, store, computed):
    keep_only(store, segments=False)
    assert computed(step, numbers) == []


@pytest.mark.parametrize(("step", "numbers"), EVERY_STEP.values(), ids=EVERY_STEP)
def test_segments_serve_without_their_whole_result(step, numbers, store, computed):
    keep_only(store, segments=True)
    assert computed(step, numbers) == []


@pytest.mark.parametrize("name", [*steps.STEPS, "with_indices", "appending"])
def test_an_append_computes_only_the_new_rows(name, computed):
    step, stored = EVERY_STEP[name]
    assert computed(step, [*stored, 4, 5]) == [4, 5]


@pytest.mark.parametrize("name", [*steps.STEPS, "appending"])
def test_a_reorder_computes_only_the_new_rows(name, computed):
    step, _ = EVERY_STEP[name]
    assert computed(step, [2, 3, 5, 4, 0, 1]) == [4, 5]  # batches of two stay together


def test_a_batch_is_reused_whole_unless_it_is_rowwise(computed):
    assert computed(steps.STEPS["batched"], [1, 0, 2, 3]) == [0, 1]
    assert computed(steps.STEPS["rowwise"], [3, 4, 0]) == [4]


def test_a_row_that_was_given_its_index_is_reused_only_there(computed):
    assert computed(steps.with_indices, [0, 2, 1, 3]) == [1, 2]


def test_each_copy_of_a_row_is_reused_once(computed):
    assert computed(steps.repeated, [2, 1, 1, 2, 1, 1]) == [1, 2]


def test_an_edited_file_computes_the_row_that_read_it(computed):
    Path("2.txt").write_text("edited")
    assert computed(steps.STEPS["files"], steps.STORED) == [2]
