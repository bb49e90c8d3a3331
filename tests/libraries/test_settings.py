"""Containers of settings count by the settings that code reads."""

import pytest

import fingerprint as fp
from support import assert_differ, assert_same, cases

OMEGACONF = """
        from omegaconf import OmegaConf
        def config(width=8, rate=0.1, columns="ab"):
            data = {"width": width, "columns": list(columns), "alias": "${.width}", "far": "${size}"}
            return OmegaConf.create({"size": width, "data": data, "train": {"rate": rate}})
"""
LIGHTNING = """
        import lightning
        class Data(lightning.LightningDataModule):
            def __init__(self, width=8, rate=0.1):
                super().__init__()
                self.save_hyperparameters()
            def cut(self, text): return text[: self.hparams.width]
            def everything(self): return dict(self.hparams)
        class Model(lightning.LightningModule):
            def __init__(self, width=8, rate=0.1):
                super().__init__()
                self.save_hyperparameters()
            def cut(self, text): return text[: self.hparams.width]
"""
READS = ["width", "alias", "far", "get('width')", "items()"]


@pytest.mark.parametrize("read", READS)
def test_a_config_counts_by_the_path_that_is_read(read):
    program = OMEGACONF + f"        cfg = config(EDIT)\n        obj = lambda: cfg.data.{read}"
    assert_same(program.replace("EDIT", "rate=<<0.1 ~ 0.2>>"))
    assert_differ(program.replace("EDIT", "width=<<8 ~ 9>>"))


def test_a_list_in_a_config_counts_without_its_parents():
    program = OMEGACONF + "        cfg = config(EDIT)\n        obj = lambda: cfg.data.columns"
    assert_same(program.replace("EDIT", "rate=<<0.1 ~ 0.2>>"))
    assert_differ(program.replace("EDIT", "columns='<<ab ~ ba>>'"))


@pytest.mark.parametrize("read", ["cfg", "cfg['train']", "cfg.data._parent", "cfg.select"])
def test_a_config_that_cannot_be_followed_counts_whole(read):
    assert_differ(
        OMEGACONF
        + f"""
        cfg = config(rate=<<0.1 ~ 0.2>>)
        cfg.select = "${{oc.select:train.rate}}"
        obj = lambda: {read}
        """
    )


def test_a_resolver_counts_and_is_not_run():
    assert_differ("""
        from omegaconf import OmegaConf
        OmegaConf.register_resolver("broken", lambda: <<1 ~ 2>> / 0, replace=True)
        cfg = OmegaConf.create({"width": "${broken:}"})
        obj = lambda: cfg.width
    """)


@cases({"data module": "Data", "module": "Model"})
def test_hyperparameters_count_if_they_are_read(program):
    assert_same(LIGHTNING + f"        obj = {program}(rate=<<0.1 ~ 0.2>>).cut")
    assert_differ(LIGHTNING + f"        obj = {program}(width=<<8 ~ 9>>).cut")


def test_hyperparameters_that_are_passed_on_all_count():
    assert_differ(LIGHTNING + "        obj = Data(rate=<<0.1 ~ 0.2>>).everything")


@pytest.mark.parametrize("method", ["SFT", "DPO"])
def test_a_trainers_steps_follow_only_the_settings_that_they_read(method, monkeypatch, here):
    import datasets
    import transformers
    import trl

    keys = []
    for name in ("map", "filter"):
        monkeypatch.setattr(datasets.Dataset, name, keying(getattr(datasets.Dataset, name), keys))
    words = "[PAD] [UNK] [CLS] [SEP] [MASK] a b".split()
    shape = {"n_layer": 1, "n_embd": 8, "n_head": 2, "vocab_size": len(words)}
    transformers.GPT2LMHeadModel(transformers.GPT2Config(**shape)).save_pretrained("model")
    row = {"text": "a b"} if method == "SFT" else {"prompt": "a ", "chosen": "b", "rejected": "a"}

    def keys_for(**settings):
        keys.clear()
        vocab = {word: n for n, word in enumerate(words)}
        getattr(trl, f"{method}Trainer")(
            "model",
            args=getattr(trl, f"{method}Config")(use_cpu=True, bf16=False, **settings),
            train_dataset=datasets.Dataset.from_list([row]),
            processing_class=transformers.BertTokenizer(vocab=vocab, eos_token="[SEP]"),
        )
        return list(keys)

    first = keys_for(output_dir="a", learning_rate=1e-4, seed=1, max_length=8)
    assert len(first) >= 3
    assert keys_for(output_dir="b", learning_rate=3e-4, seed=2, max_length=8) == first
    assert keys_for(output_dir="a", learning_rate=1e-4, seed=1, max_length=9) != first


def keying(step, keys):
    def keyed_step(dataset, function, **options):
        if function.__module__.startswith("trl"):
            keys.append(fp.hash_object([function, options.get("fn_kwargs")]))
        return step(dataset, function, **options)

    return keyed_step
