import datasets
import pandas as pd
import pyarrow as pa
import pytest

import fingerprint as fp
from frozen import programs


def table_keys():
    columns = {
        "n": [1, None],
        "text": ["a", None],
        "ids": [[1, 2], []],
        "meta": [{"a": True}, None],
    }
    frame = pd.DataFrame({"n": [1, 2], "text": pd.array(["a", None], "string[pyarrow]")})
    frame.columns = frame.columns.astype(object)
    return {
        "arrow": fp.hash_object(pa.table(columns)),
        "pandas": fp.hash_object(frame),
        "dataset": fp.hash_object(datasets.Dataset.from_dict(columns)),
    }


@pytest.mark.needs("datasets>=5")
def test_keys_of_tables(frozen_keys):
    assert table_keys() == frozen_keys["tables"]


def test_a_released_dataset_opens(frozen_store):
    rows = programs.dataset()
    assert (rows[:]["label"].tolist(), rows.features["label"].names) == ([1, 0], ["no", "yes"])
    assert fp.hash_object(rows) == fp.hash_object(
        rows.select([0, 1]).flatten_indices(keep_in_memory=True)
    )
