"""What earlier releases stored, opened by this one."""

import pickle

import fingerprint as fp
from support import FROZEN


def test_a_pickle_loads_although_the_classes_that_it_names_have_moved():
    values = pickle.loads((FROZEN / "moved-v1.pickle").read_bytes())
    snapshot, difference, warning, decorator, *_ = values
    assert [change.message for change in fp.diff(snapshot, {"size": 4})] == ["3 → 4"]
    assert difference == fp.diff([1], [2])
    assert type(warning) is fp.CacheWarning
    assert decorator is fp.cached
