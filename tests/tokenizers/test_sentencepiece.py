from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from sentencepiece import SentencePieceProcessor

import fingerprint as fp


@pytest.fixture(scope="module")
def model():
    return hf_hub_download("google-t5/t5-small", "spiece.model")


def test_source_threads_and_use_do_not_count(model):
    used = SentencePieceProcessor(model_proto=Path(model).read_bytes(), num_threads=3)
    used.encode(["some text"])
    assert fp.hash_object(used) == fp.hash_object(SentencePieceProcessor(model_file=model))


def test_each_option_counts(model):
    options = [
        {},
        {"add_eos": True},
        {"reverse": True},
        {"enable_sampling": True},
        {"out_type": str},
    ]
    processors = [SentencePieceProcessor(model_file=model, **option) for option in options]
    edited = Path(model).read_bytes().replace("▁the".encode(), "▁t~e".encode(), 1)
    processors.append(SentencePieceProcessor(model_proto=edited))
    if hasattr(SentencePieceProcessor, "SetEncodeExtraOptions"):  # up to 0.2.0
        processors += [SentencePieceProcessor(model_file=model) for _ in range(2)]
        processors[-1].SetEncodeExtraOptions("eos")
        processors[-2].SetDecodeExtraOptions("reverse")
    assert len(set(map(fp.hash_object, processors))) == len(processors)
