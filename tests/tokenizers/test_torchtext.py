import pickle

import pytest

import fingerprint as fp
from support import assert_differ, assert_stable_across_processes, cases, running

pytest.importorskip("torchtext")

PROGRAMS = {
    "Regex": "from torchtext._torchtext import Regex\nobj = Regex('<<a ~ b>>')",
    "RegexTokenizer": "obj = torchtext.transforms.RegexTokenizer([('a', '<<b ~ c>>')])",
    "BasicEnglishNormalize": """
from torchtext.prototype.transforms import basic_english_normalize
obj = basic_english_normalize()
obj.regex_tokenizer = <<obj.regex_tokenizer ~ torchtext._torchtext.RegexTokenizer(['a'], ['b'], True)>>""",
    "Vocab": "obj = torchtext.vocab.vocab({'a': 1, 'b': 1})\nobj.set_default_index(<<0 ~ 1>>)",
    "Vectors": """
from torchtext.prototype.vectors import build_vectors
obj = build_vectors(['a', 'b', 'c'], torch.eye(3) * <<1 ~ 2>>)""",
    "SentencePiece": """
import sentencepiece
open("text", "w").write("the quick brown fox jumps over the lazy dog\\n" * 5)
sentencepiece.SentencePieceTrainer.train(
    input="text", model_prefix="m", vocab_size=<<31 ~ 32>>, model_type="bpe", minloglevel=2)
obj = torchtext.transforms.SentencePieceTokenizer("m.model")""",
}
PROGRAMS = {
    name: "import torch, torchtext.transforms, torchtext.vocab\n" + text
    for name, text in PROGRAMS.items()
}
SCRIPTED = {
    f"scripted {name}": text + "\nobj = torch.jit.script(obj)"
    for name, text in PROGRAMS.items()
    if name != "Regex"
}


@cases(PROGRAMS | SCRIPTED)
def test_state_counts(program):
    assert_differ(program)


@cases(PROGRAMS)
def test_pickling_keeps_the_key(program):
    with running(program) as obj:
        assert not fp.diff(obj, pickle.loads(pickle.dumps(obj)))


@pytest.mark.parametrize(
    ("name", "attribute"),
    [
        ("RegexTokenizer", "regex_tokenizer"),
        ("Vocab", "vocab"),
        ("Vectors", "vectors"),
        ("SentencePiece", "sp_model"),
    ],
)
def test_pickling_keeps_the_key_of_a_scripted_object(name, attribute):
    with running(SCRIPTED[f"scripted {name}"]) as module:
        native = getattr(module, attribute)
        assert not fp.diff(native, pickle.loads(pickle.dumps(native)))


def test_keys_do_not_depend_on_the_process():
    assert_stable_across_processes(PROGRAMS | SCRIPTED)
