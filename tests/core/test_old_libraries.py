"""A rule that fails on a library below its oldest version says so."""

import re

import pytest

from fingerprint.rules.supported import LIBRARIES
from support import ROOT, python, write

# An installed library whose class lacks a method that its rule calls.
PROGRAM = """
import sys
sys.path.insert(0, "installed")
import fingerprint as fp, sklearn
fp.hash_object(sklearn.BaseEstimator())
try:
    fp.hash_object([sklearn.BinaryTree64()])
except fp.UnhashableError as error:
    print(error.reason)
## installed/sklearn/__init__.py
class BaseEstimator: pass
class BinaryTree64: pass
## installed/scikit_learn-0.dist-info/RECORD
sklearn/__init__.py,,
## installed/scikit_learn-0.dist-info/METADATA
Name: scikit-learn
Version: {}
"""
TOO_OLD = 'scikit-learn 1.3.2 is too old to read; upgrade it: pip install "scikit-learn>=1.4"'


@pytest.mark.parametrize(
    ("version", "reason"),
    [("1.3.2", TOO_OLD), ("1.4.0", "AttributeError"), ("1.10.0rc1", "AttributeError")],
)
def test_only_an_older_version_is_blamed_and_only_where_a_rule_fails(here, version, reason):
    write(PROGRAM.format(version))
    assert reason in python("main.py").stdout


def test_the_manual_gives_each_oldest_version():
    page = (ROOT / "docs/types.md").read_text("utf-8")
    listed = dict(re.findall(r"^\| `(\w+)` \| ([\d.]+) \|", page, re.MULTILINE))
    assert listed == {name: support.oldest for name, support in LIBRARIES.items() if support.oldest}
