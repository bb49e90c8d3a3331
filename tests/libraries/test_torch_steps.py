"""A step on an executor's threads runs in the modes that torch has in the caller's thread."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from probes import assert_alike, texts

import fingerprint as fp

MODEL = torch.nn.Linear(1, 1)


def embed(row):
    return {"embedding": MODEL(torch.tensor([float(len(row["text"]))])).float().numpy()}


@pytest.mark.filterwarnings("error::fingerprint.CacheWarning")
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_threads_track_no_gradients_if_the_caller_does_not(mode):
    rows = texts(["a", "bbb"])
    with mode(), ThreadPoolExecutor(2) as pool:
        assert_alike(fp.datasets.map(rows, embed, executor=pool), rows.map(embed))


def test_under_autocast_the_step_runs_in_the_callers_thread():
    rows = texts(["a", "bbb"])
    with torch.no_grad(), torch.autocast("cpu"), ThreadPoolExecutor(2) as pool:
        with pytest.warns(fp.CacheWarning, match="torch autocast is not the same"):
            result = fp.datasets.map(rows, embed, executor=pool)
        assert_alike(result, rows.map(embed))
