"""A stemmer of PyStemmer counts by its algorithm, used or not."""

import pytest

import fingerprint as fp

Stemmer = pytest.importorskip("Stemmer")


def test_each_algorithm_has_a_key_of_its_own():
    names = Stemmer.algorithms()
    assert len({fp.hash_object(Stemmer.Stemmer(name)) for name in names}) == len(names)


def test_neither_use_nor_the_spelling_of_the_language_counts():
    used = Stemmer.Stemmer("en")
    used.stemWords(["cats", "running"])
    assert fp.hash_object(used) == fp.hash_object(Stemmer.Stemmer("english"))
