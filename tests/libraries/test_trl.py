"""TRL's trainers prepare the same rows under `fingerprint run`, and only once."""

import json
import sys

import pytest

from support import cli, python, write

pytest.importorskip("trl")

TRAIN = """
import json, logging, sys

from datasets import Dataset
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast, set_seed
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer

logging.getLogger("fingerprint").addHandler(logging.FileHandler("steps.log", "w"))
logging.getLogger("fingerprint").setLevel(logging.INFO)
rate, seed, folder, length = float(sys.argv[1]), int(sys.argv[2]), sys.argv[3], int(sys.argv[4])
set_seed(seed)

letters = ["<pad>", "<eos>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
backend = Tokenizer(models.BPE({letter: n for n, letter in enumerate(letters)}, []))
backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
backend.decoder = decoders.ByteLevel()
tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="<pad>", eos_token="<eos>")
tokenizer.chat_template = (
    "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}<eos>{% endfor %}"
    "{% if add_generation_prompt %}a:{% endif %}"
)
config = LlamaConfig(
    vocab_size=len(letters), hidden_size=8, intermediate_size=8, num_hidden_layers=1,
    num_attention_heads=1, pad_token_id=0, eos_token_id=1,
)
common = dict(
    output_dir=folder, learning_rate=rate, seed=seed, max_length=length, max_steps=1,
    per_device_train_batch_size=2, report_to="none", use_cpu=True, bf16=False, save_strategy="no",
)

def said(role, text):
    return [{"role": role, "content": text}]

prompts = [f"Is {n} {'very ' * n}odd?" for n in range(8)]
texts = Dataset.from_dict({"text": prompts})
chats = Dataset.from_list(
    [{"prompt": said("user", p), "completion": said("assistant", "Maybe.")} for p in prompts]
)
pairs = Dataset.from_list([{"prompt": p, "chosen": " Yes.", "rejected": " No."} for p in prompts])
dialogues = Dataset.from_list([
    {"chosen": said("user", p) + said("assistant", "Yes."),
     "rejected": said("user", p) + said("assistant", "No.")}
    for p in prompts
])

def sft(rows, formatting_func=None, **options):
    return SFTTrainer(
        LlamaForCausalLM(config), SFTConfig(**common, **options), train_dataset=rows,
        processing_class=tokenizer, formatting_func=formatting_func,
    )

def dpo(rows, **options):
    return DPOTrainer(
        LlamaForCausalLM(config), LlamaForCausalLM(config), DPOConfig(**common, **options),
        train_dataset=rows, processing_class=tokenizer,
    )

found = []
for make in (
    lambda: sft(texts, lambda row: "Q: " + row["text"]),
    lambda: sft(chats, dataset_num_proc=2),
    lambda: sft(texts, packing=True, packing_strategy="wrapped"),
    lambda: sft(chats, packing=True),
    lambda: dpo(pairs),
    lambda: dpo(dialogues),
):
    trainer = make()
    rows = trainer.train_dataset
    found.append([rows.to_dict(), str(rows.features), trainer.train().training_loss])
with open("found.json", "w") as file:
    json.dump(found, file)
"""


def test_sft_and_dpo_get_the_same_rows_and_a_second_launch_computes_nothing(here, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(here / "home"))
    write(TRAIN)

    def found():
        return json.loads((here / "found.json").read_text())

    def launch(*arguments):
        done = cli("run", sys.executable, "main.py", *arguments)
        assert done.returncode == 0, done.stderr
        assert "CacheWarning" not in done.stderr, done.stderr
        summary = done.stderr[done.stderr.rindex("fingerprint: ") :]
        assert "uncached" not in summary, summary
        return [line.split()[0] for line in (here / "steps.log").read_text().splitlines()], summary

    python("main.py", 1e-3, 1, "plain", 40)
    expected = found()
    first, _ = launch(1e-3, 1, "first", 40)
    assert found() == expected  # the losses too
    assert first.count("miss") >= 12

    second, summary = launch(5e-5, 2, "second", 40)
    assert [rows for *rows, _ in found()] == [rows for *rows, _ in expected]
    assert "miss" not in second, summary
    assert summary.startswith(f"fingerprint: {second.count('hit')} hits;")

    # What the steps do read still counts.
    shorter, _ = launch(5e-5, 2, "second", 24)
    assert "miss" in shorter
    assert len(found()[4][0]["prompt_ids"]) < len(expected[4][0]["prompt_ids"])
