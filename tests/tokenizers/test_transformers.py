"""Runs on transformers 5, 4.57 and 4.33."""

import copy
import functools
import json
import pickle
import shutil

import pytest
import transformers
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken
from transformers import AutoTokenizer

import fingerprint as fp
from support import cli

GPT2, BERT, T5 = "openai-community/gpt2", "google-bert/bert-base-uncased", "google-t5/t5-small"
OLDEST = transformers.__version__.startswith("4.33")
TEXTS = [
    "Hello, World!",
    "react adapt",
    "a [BOS] b[SEP]<url> <user>",
    "Ünïcödé  spaces\n",
    "word " * 40,
]
SLOTS = {f"{name.lower()}_token": f"[{name}]" for name in "BOS EOS UNK SEP PAD CLS MASK".split()}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Saved tokenizers with a pure-Python and a SentencePiece back end."""
    root = tmp_path_factory.mktemp("tokenizers")
    words = ["adapt", "re@@", "a@@", "apt", "c@@", "t", "<unk>", "a</w>", "[unk]"]
    (root / "vocab.json").write_text(json.dumps({word: n for n, word in enumerate(words)}))
    (root / "merges.txt").write_text("#version: 0.2\na p\nap t</w>\nr e\n")
    files = str(root / "vocab.json"), str(root / "merges.txt")
    transformers.CTRLTokenizer(*files).save_pretrained(root / "python")
    transformers.XLMTokenizer(*files).save_pretrained(root / "moses")
    pieces = transformers.BertGenerationTokenizer(hf_hub_download(T5, "spiece.model"))
    pieces.save_pretrained(root / "sentencepiece")
    return root


@pytest.fixture(params=[GPT2, BERT, "python", "moses", "sentencepiece"])
def load(request, folders):
    name = request.param if "/" in request.param else folders / request.param
    return functools.partial(AutoTokenizer.from_pretrained, str(name))


def assert_one_key(first, second):
    found = fp.diff(first, second)
    assert not found, found


def test_use_does_not_move_the_key(load):
    tokenizer = load()
    tokenizer.pad_token = tokenizer.unk_token
    step = lambda texts: tokenizer(texts, truncation=True, padding="max_length", max_length=8)
    before = fp.snapshot([tokenizer, step])
    tokenizer.batch_decode(step(TEXTS)["input_ids"])
    tokenizer("word " * 2000)
    len(tokenizer)
    assert_one_key(before, [tokenizer, step])


def test_hashing_leaves_the_tokenizer_alone(load):
    tokenizer = load()
    tokenizer(TEXTS, truncation=True, max_length=4)
    before = dict(vars(tokenizer)), pickle.dumps(tokenizer)
    fp.hash_object(tokenizer)
    assert (vars(tokenizer), pickle.dumps(tokenizer)) == before


def test_the_folder_and_pickling_do_not_count(load, tmp_path):
    load().save_pretrained(tmp_path / "a")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    first, second = (AutoTokenizer.from_pretrained(str(tmp_path / name)) for name in "ab")
    assert_one_key(first, second)
    assert_one_key(first, pickle.loads(pickle.dumps(second)))


@pytest.mark.parametrize("extended", [False, True])
def test_saving_and_loading_keeps_the_key(load, tmp_path, extended):
    tokenizer = load()
    if extended:
        tokenizer.add_tokens(["<url>", "<user>"])
        tokenizer.add_special_tokens({"pad_token": "[PAD]", "cls_token": "[CLS]"})
    tokenizer.save_pretrained(tmp_path)
    reloaded = AutoTokenizer.from_pretrained(str(tmp_path))
    if tokenizer("a<pad>b") == reloaded("a<pad>b"):
        assert_one_key(tokenizer, reloaded)
    else:  # 4.33 forgets a special token that was replaced
        assert OLDEST
        assert fp.diff(tokenizer, reloaded)


def test_one_key_in_every_process(folders):
    names = [GPT2, BERT, folders / "python", folders / "moses", folders / "sentencepiece"]
    expected = [fp.hash_object(AutoTokenizer.from_pretrained(str(name))) for name in names]
    for seed in (1, 2):
        done = cli("hash", *(f"tokenizer:{name}" for name in names), PYTHONHASHSEED=seed)
        assert [line.split()[0] for line in done.stdout.splitlines()] == expected, done.stderr


EDITS = [
    lambda t: t.add_tokens(["<url>", "<user>"]),
    lambda t: t.add_tokens(["<user>", "<url>"]),
    lambda t: setattr(t, "padding_side", "left"),
    lambda t: setattr(t, "truncation_side", "left"),
    lambda t: setattr(t, "model_max_length", 7),
    lambda t: setattr(t, "chat_template", "{{ messages }}"),
    lambda t: setattr(t, "a_field_of_a_later_release", True),
    lambda t: t.add_special_tokens({"bos_token": AddedToken("[BOS]", lstrip=True)}),
    lambda t: t.add_special_tokens({"bos_token": AddedToken("[BOS]", rstrip=True)}),
    *(lambda t, slot=slot: t.add_special_tokens({slot: SLOTS[slot].lower()}) for slot in SLOTS),
]
HARMLESS = [lambda t: None, lambda t: t(TEXTS), lambda t: t(TEXTS, truncation=True, max_length=3)]


def behaviour(tokenizer):
    ids = [tokenizer(text, truncation=True, max_length=12)["input_ids"] for text in TEXTS]
    return ids, tokenizer.special_tokens_map, tokenizer.padding_side


def test_equal_keys_mean_equal_ids_and_each_edit_has_its_own_key(load):
    original, seen = load(), {}
    for edit in HARMLESS + EDITS:
        tokenizer = copy.deepcopy(original)
        edit(tokenizer)
        found = seen.setdefault(fp.hash_object(tokenizer), behaviour(tokenizer))
        assert found == behaviour(tokenizer)
    assert len(seen) == 1 + len(EDITS)


def test_casing_counts():
    lower, kept = (
        AutoTokenizer.from_pretrained(BERT, do_lower_case=flag) for flag in (True, False)
    )
    assert any("lowercase" in change.path for change in fp.diff(lower, kept))


def test_python_merges_and_ids_count(folders):
    keys = set()
    for edit in (dict.copy, lambda table: table.update({next(iter(table)): 99})):
        for name in ("bpe_ranks", "encoder"):
            tokenizer = AutoTokenizer.from_pretrained(str(folders / "python"))
            edit(getattr(tokenizer, name))
            keys.add(fp.hash_object(tokenizer))
    assert len(keys) == 3


def test_no_split_tokens_count_as_a_set(folders):
    def with_tokens(*tokens):
        tokenizer = AutoTokenizer.from_pretrained(str(folders / "python"))
        assert hasattr(tokenizer, "unique_no_split_tokens") == OLDEST
        tokenizer.unique_no_split_tokens = list(tokens)
        return fp.hash_object(tokenizer)

    assert with_tokens("a", "b") == with_tokens("b", "a") != with_tokens("a", "c")


def test_the_back_ends_truncation_counts_only_for_code_that_reaches_it():
    tokenizer = AutoTokenizer.from_pretrained(BERT)

    def encode(wrapper, text):
        return wrapper.backend_tokenizer.encode(text)

    steps = [
        lambda text: tokenizer(text),
        lambda text: tokenizer.backend_tokenizer.encode(text),
        lambda text: encode(tokenizer, text),
    ]
    before = list(map(fp.hash_object, steps))
    tokenizer.backend_tokenizer.enable_truncation(8)
    assert [fp.hash_object(step) == key for step, key in zip(steps, before, strict=True)] == [
        True,
        False,
        False,
    ]


def test_the_load_path_counts_for_code_that_reads_it():
    tokenizer = AutoTokenizer.from_pretrained(BERT)
    step = lambda: tokenizer.name_or_path
    before = fp.hash_object(step)
    tokenizer.name_or_path = "elsewhere"
    assert fp.hash_object(step) != before


def test_a_subclass_counts_by_its_code_and_state(folders):
    def make(prefix):
        class Prefixed(transformers.CTRLTokenizer):
            def _tokenize(self, text):
                return super()._tokenize(prefix + text)

        return Prefixed.from_pretrained(str(folders / "python"))

    used = make("a")
    used("react")
    assert fp.hash_object(make("a")) == fp.hash_object(used) != fp.hash_object(make("b"))


def test_a_missing_back_end_is_refused():
    tokenizer = AutoTokenizer.from_pretrained(BERT)
    del tokenizer._tokenizer
    with pytest.raises(fp.UnhashableError, match="_tokenizer"):
        fp.hash_object(tokenizer)


def test_a_collator_follows_its_tokenizer():
    collator = transformers.DataCollatorWithPadding(
        AutoTokenizer.from_pretrained(BERT), return_tensors="np"
    )
    before = fp.snapshot(collator)
    collator([{"input_ids": [1]}, {"input_ids": [1, 2]}])
    assert_one_key(before, collator)
    collator.tokenizer.padding_side = "left"
    assert [(c.path, c.message) for c in fp.diff(before, collator)] == [
        ("DataCollatorWithPadding.tokenizer.padding_side", "'right' → 'left'")
    ]


def test_a_processor_follows_its_parts():
    processor = transformers.WhisperProcessor.from_pretrained("openai/whisper-tiny")
    before = fp.snapshot(processor)
    processor.feature_extractor([0.0] * 1600, sampling_rate=16000)
    processor.tokenizer("a", truncation=True, max_length=8)
    assert_one_key(before, processor)
    processor.feature_extractor.hop_length += 1
    assert fp.diff(before, processor)


def test_a_saved_snapshot_is_small_and_names_the_part(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(GPT2)
    tokenizer.api_key = "hunter2"
    step = lambda text: tokenizer(text)
    fp.snapshot(step).save(tmp_path / "a.json")
    assert (tmp_path / "a.json").stat().st_size < 100_000
    assert "hunter2" not in (tmp_path / "a.json").read_text()
    tokenizer.padding_side = "left"
    tokenizer.add_tokens(["<url>"])
    found = fp.diff(fp.Snapshot.load(tmp_path / "a.json"), step)
    assert [(change.path, change.message) for change in found] == [
        ("<lambda> → tokenizer.padding_side", "'right' → 'left'"),
        ("<lambda> → tokenizer.added_tokens[50257]", "added '<url> (normalized)'"),
    ]
