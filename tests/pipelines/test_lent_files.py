"""A result that takes columns from its input's files never shows what is saved there later."""

import pickle
import shutil

import pytest
from datasets import Dataset, load_from_disk

import fingerprint as fp


def doubled(first):
    ids = range(first, first + 600)
    Dataset.from_dict({"id": ids, "text": [f"{n:2000}" for n in ids]}).save_to_disk("stage")
    result = fp.datasets.map(load_from_disk("stage"), lambda row: {"n": 2 * row["id"]})
    assert "stage" in result.cache_files[0]["filename"]
    return result


def test_parts_that_are_staged_in_one_folder_keep_their_rows(here):
    parts = [doubled(0), doubled(1000)]
    assert [(part[1]["id"], part[1]["n"]) for part in parts] == [(1, 2), (1001, 2002)]


def test_a_pickle_refuses_a_file_that_has_changed(here):
    pickled = pickle.dumps(doubled(0).select(range(5, 9)))
    assert pickle.loads(pickled)[0]["n"] == 10
    doubled(1000)
    with pytest.raises(FileNotFoundError, match="has been changed or removed"):
        pickle.loads(pickled)


def test_a_result_may_take_the_place_of_its_removed_source(here):
    result = doubled(0)
    shutil.rmtree("stage")
    result.save_to_disk("stage")
    assert load_from_disk("stage")[3] == result[3]
