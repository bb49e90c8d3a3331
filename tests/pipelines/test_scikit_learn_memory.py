import copy
import logging
import pickle

import joblib
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import fingerprint as fp


@pytest.mark.filterwarnings("error::fingerprint.CacheWarning")
def test_a_pipeline_fits_each_transformer_once(tmp_path, caplog):
    rows = np.random.default_rng(0).normal(size=(40, 5))
    labels = rows[:, 0] > 0

    def search(memory):
        steps = [("reduce", PCA(2)), ("classify", LogisticRegression())]
        grid = GridSearchCV(Pipeline(steps, memory=memory), {"classify__C": [0.1, 1, 10]}, cv=2)
        return grid.fit(rows, labels).predict_proba(rows).tolist()

    with caplog.at_level(logging.INFO, "fingerprint"):
        assert search(fp.Memory(tmp_path)) == search(fp.Memory(None)) == search(None)
    outcomes = [message.split()[0] for message in caplog.messages]
    assert (outcomes.count("miss"), outcomes.count("hit")) == (3, 4)  # two folds and the refit


def test_it_passes_for_joblibs_own(tmp_path):
    memory = fp.Memory(tmp_path)
    for found in (memory, copy.deepcopy(memory), pickle.loads(pickle.dumps(memory))):
        assert isinstance(found, joblib.Memory) and type(found) is fp.Memory
        assert fp.hash_object(found) == fp.hash_object(memory)
