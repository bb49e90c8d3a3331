"""What transformers' models and processors read as they run is in their keys."""

import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer

import fingerprint as fp
from support import assert_differ, assert_same, cases

PRELUDE = """
import torch, transformers
from transformers import BertTokenizer, BlipImageProcessorPil, BlipProcessor, GPT2LMHeadModel
torch.manual_seed(0)
config = transformers.GPT2Config(n_layer=2, n_embd=8, n_head=2, vocab_size=10, tie_word_embeddings=False)
model = GPT2LMHeadModel(config).eval()
def offloaded(folder="saved"):
    model.save_pretrained(folder)
    places = dict.fromkeys(["lm_head", *(f"transformer.{name}" for name in "wte wpe drop h.0 ln_f".split())], "cpu")
    return GPT2LMHeadModel.from_pretrained(folder, device_map=places | {"transformer.h.1": "disk"}, offload_folder=folder + "-disk")
def processor(**options):
    words = "[PAD] [UNK] [CLS] [SEP] [MASK] a b".split()
    BertTokenizer(vocab={word: n for n, word in enumerate(words)}).save_pretrained("words")
    return BlipProcessor(BlipImageProcessorPil(), BertTokenizer.from_pretrained("words", **options))
class Caster(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.config = config
    def forward(self, x):
        return x.to(self.config.dtype)
"""
SAME = {
    "dtype of the weights": "obj = model\n<<~ config.dtype = torch.float32>>",
    "dtype written by saving": "obj = lambda x: model(x.to(x.dtype))\n<<~ model.save_pretrained('saved')>>",
    "offloaded elsewhere": "obj = offloaded('<<a ~ b>>')",
    "offloaded and used": "obj = offloaded()\n<<~ obj(torch.tensor([[1]]))>>",
    "option that no call takes": "obj = processor(<<~ local_files_only=True>>)",
    "processor used": "obj = processor(max_length=4, truncation=True)\n<<~ obj(text=['a b'])>>",
}
DIFFER = {
    "another dtype": "obj = model\nconfig.dtype = torch.<<float32 ~ float16>>",
    "dtype that forward reads": "obj = Caster()\nconfig.dtype = <<None ~ torch.float32>>",
    "dtype that a function reads": "obj = [model, lambda model: model.config.dtype]\n<<~ config.dtype = torch.float32>>",
    "architectures that a function reads": "obj = [model, lambda model: model.config.architectures]\nconfig.architectures = ['<<a ~ b>>']",
    "offloaded weights": "model.transformer.h[1].mlp.c_proj.weight.data *= <<1 ~ 2>>\nobj = offloaded()",
    "weights in accelerate's own files": "import accelerate\nmodel.lm_head.weight.data *= <<1 ~ 2>>\nobj = accelerate.disk_offload(model, 'disk', 'cpu')",
    "load option": "obj = processor(max_length=<<4 ~ 5>>, truncation=True)",
    "load option for images": "obj = processor(do_resize=<<True ~ False>>)",
}


@cases(SAME)
def test_same(program):
    assert_same(PRELUDE + program)


@cases(DIFFER)
def test_differ(program):
    assert_differ(PRELUDE + program)


def sentence_transformer():
    model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    return lambda text: model.encode([text]).tolist()


def pipeline():
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=2)
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    model = transformers.GPT2LMHeadModel(config).eval()
    generate = transformers.pipeline("text-generation", model=model, tokenizer=tokenizer)
    return lambda text: generate(text, max_new_tokens=2, do_sample=False)


@pytest.mark.filterwarnings("error::fingerprint.CacheWarning")
@pytest.mark.parametrize("load", [sentence_transformer, pipeline])
def test_first_use_costs_no_miss(load, tally):
    def run(texts):
        step = load()

        @fp.cached
        def counted(text):
            tally()
            return step(text)

        return {text: counted(text) for text in texts}

    plain = load()
    assert run("ab") == run("ab") == {text: plain(text) for text in "ab"}
    assert tally.count == 2
