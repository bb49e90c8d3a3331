"""Lists, streams, generators, additions, chains and draws, as release 0.3 stored them."""

import importlib
import os
import shutil
import sys
from unittest import mock

import pytest

from frozen.programs_0_3 import BY_ROW, OF_DATASETS, STORED, WHOLE
from support import FROZEN

pytestmark = [
    pytest.mark.python("3.11"),
    pytest.mark.filterwarnings("error::fingerprint.CacheWarning"),
]


def names(programs, *marks):
    return [pytest.param(program.__name__, marks=marks) for program in programs]


NEEDS_DATASETS = pytest.mark.needs("datasets>=5")


@pytest.fixture
def computed(store, here, capsys):
    """The numbers of the rows that a program computes, once its result is shown to be right."""
    shutil.copytree(FROZEN / "store-0.3", store, dirs_exist_ok=True)

    def afresh(name, numbers):
        capsys.readouterr()
        del sys.modules["frozen.programs_0_3"]
        return getattr(importlib.import_module("frozen.programs_0_3"), name)(numbers)

    def run(name, numbers):
        with mock.patch.dict(os.environ, FINGERPRINT_DISABLE="1"):  # which also writes the outputs
            expected = afresh(name, numbers)
        assert afresh(name, numbers) == expected
        return sorted(map(int, capsys.readouterr().out.split()))

    return run


@pytest.mark.parametrize("name", names(BY_ROW + WHOLE) + names(OF_DATASETS, NEEDS_DATASETS))
def test_what_was_stored_serves(name, computed):
    assert computed(name, STORED) == []


@pytest.mark.parametrize("name", names(BY_ROW) + names(OF_DATASETS, NEEDS_DATASETS))
def test_an_append_computes_only_the_new_rows(name, computed):
    assert computed(name, [*STORED, 4, 5]) == [4, 5]
