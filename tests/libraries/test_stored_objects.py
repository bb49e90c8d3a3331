"""Libraries' objects work after a hit."""

import pickle

import pytest
import spacy
import torch
from reruns import compare

from fingerprint.pickling import values


def test_an_nltk_tokenizer_works_after_a_hit_has_written_to_it():
    first, again = compare(
        r"""
        from nltk.tokenize import RegexpTokenizer
        tokenizer = RegexpTokenizer(r"\w+")
        @fp.cached
        def words(text): return tokenizer.tokenize(text)
        result = words("a b"), tokenizer.tokenize("c d")
        """,
        (0, 0),
    )
    assert (first.warnings, again.misses) == ([], 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_slice_of_a_tensor_is_stored_without_the_rest(dtype, requires_grad):
    row = torch.rand(1000, 100, dtype=dtype, requires_grad=requires_grad)[3, ::2]
    copy = pickle.loads(stored := values.dumps(row))
    assert len(stored) < 1000
    assert torch.equal(copy, row) and (copy.dtype, copy.requires_grad) == (dtype, requires_grad)


def test_a_spacy_document_is_stored_with_its_whole_vocabulary():
    doc = spacy.blank("en")("one two")
    copy = pickle.loads(values.dumps(doc))
    assert (copy.text, copy.vocab.writing_system) == (doc.text, doc.vocab.writing_system)
