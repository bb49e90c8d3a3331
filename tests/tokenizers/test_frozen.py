import json

import pytest
import tokenizers
import transformers

import fingerprint as fp

VERSIONS = f"transformers {transformers.__version__}, tokenizers {tokenizers.__version__}"


def small_tokenizer_keys(folder):
    vocabulary = {"a": 0, "b": 1, "ab": 2, "<unk>": 3}
    bare = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [("a", "b")]))
    bare.normalizer = tokenizers.normalizers.Lowercase()
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    (folder / "merges.txt").write_text("#version\na b\n")
    return {
        "bare": fp.hash_object(bare),
        "rust": fp.hash_object(
            transformers.PreTrainedTokenizerFast(tokenizer_object=bare, unk_token="<unk>")
        ),
        "python": fp.hash_object(
            transformers.CTRLTokenizer(str(folder / "vocab.json"), str(folder / "merges.txt"))
        ),
    }


def test_keys_of_small_tokenizers(frozen_keys, tmp_path):
    if VERSIONS not in frozen_keys:
        pytest.skip(f"no keys are pinned for {VERSIONS}")
    assert small_tokenizer_keys(tmp_path) == frozen_keys[VERSIONS]
