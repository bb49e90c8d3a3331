import pickle

import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

import fingerprint as fp

FILLER = {f"word{n}": n + 5 for n in range(3000)}


def bpe(merges=(("a", "b"), ("b", "a")), first=0, **options):
    vocabulary = {"a": first, "b": 1 - first, "ab": 2, "ba": 3, "c": 4, **FILLER}
    return Tokenizer(models.BPE(vocabulary, list(merges), **options))


def changed(other):
    return [change.path for change in fp.diff(bpe(), other)]


def test_use_and_pickling_keep_the_key():
    used = bpe()
    used.encode("abab")
    assert changed(pickle.loads(pickle.dumps(used))) == []


def test_the_diff_names_the_part():
    assert changed(bpe(first=1)) == ["Tokenizer.model → vocabulary"]
    assert changed(bpe([("b", "a"), ("a", "b")])) == ["Tokenizer.model → merges"]
    assert changed(bpe(unk_token="c")) == ["Tokenizer.model['unk_token']"]


@pytest.mark.parametrize(
    ("edit", "path"),
    [
        (lambda t: t.enable_truncation(8), "truncation"),
        (lambda t: t.enable_padding(length=8), "padding"),
        (lambda t: setattr(t, "normalizer", normalizers.Lowercase()), "normalizer"),
        (lambda t: t.add_special_tokens(["[UNK]"]), "added_tokens[3005]"),
    ],
)
def test_settings_count(edit, path):
    tokenizer = bpe()
    edit(tokenizer)
    assert changed(tokenizer) == [f"Tokenizer.{path}"]


def test_tokens_that_share_an_id_all_count():
    def key(twin):
        vocabulary = {"a": 0, twin: 0, "b": 1, "c": 2, "d": 3, "e": 4, **FILLER}
        return fp.hash_object(Tokenizer(models.WordPiece(vocabulary, unk_token="a")))

    assert len({key(twin) for twin in "xy" * 5}) == 2


def test_a_python_component_is_refused_and_can_be_pinned(here):
    class Split:
        def pre_tokenize(self, text):
            pass

    tokenizer = bpe()
    tokenizer.pre_tokenizer = pre_tokenizers.PreTokenizer.custom(Split())
    with pytest.raises(fp.UnhashableError) as caught:
        fp.hash_object(tokenizer)
    assert 'pin(tokenizer, File("vocab.txt"))' in str(caught.value)
    (here / "vocab.txt").write_text("a")
    assert fp.hash_object(fp.pin(tokenizer, fp.File("vocab.txt")))
