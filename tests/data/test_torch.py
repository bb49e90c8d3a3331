import pytest

import fingerprint as fp
from support import edit_tests

torch = pytest.importorskip("torch")

PRELUDE = """
import torch, transformers
from torch import nn
torch.manual_seed(0)
net, x = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)).eval(), torch.ones(3, 2)
def bert():
    config = transformers.BertConfig(vocab_size=9, hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4)
    return transformers.BertModel(config).eval()
"""
SAME = {
    "large and strided": "obj = torch.arange(3_000_000).reshape(3, -1).T<<~ .contiguous()>>",
    "conjugate view": "obj = torch.tensor([1j]).conj()<<~ .resolve_conj()>>",
    "uncoalesced": "obj = torch.sparse_coo_tensor([[1, 0]], [1.0, 2.0])<<~ .coalesce()>>",
    "gradients": "obj = net\n<<~ net(x).sum().backward()>>",
    "removed hook": "obj = net\n<<~ net.register_forward_hook(print).remove()>>",
    "compiled module": "obj = <<net ~ torch.compile(net, backend='eager')>>\nobj(x)",
    "compiled function": "f = lambda x: x + 1\nobj = <<f ~ torch.compile(f, backend='eager')>>",
    "scripted twice": "<<~ torch.jit.script(nn.Sequential(nn.ReLU()))>>\nobj = torch.jit.script(net)",
    "model after use": "obj = bert()\n<<~ obj(torch.tensor([[1]]), output_hidden_states=True)>>",
    "model reloaded": "obj = bert()\n<<~ obj.save_pretrained('m'); obj = type(obj).from_pretrained('m')>>",
}
DIFFER = {
    "requires_grad": "obj = torch.ones(1, requires_grad=<<False ~ True>>)",
    "sparse position": "obj = torch.tensor([[<<0, 1.0 ~ 1.0, 0>>]]).to_sparse_csr()",
    "quantization scale": "obj = torch.quantize_per_tensor(torch.zeros(1), <<1.0 ~ 2.0>>, 0, torch.qint8)",
    "nested": "obj = torch.nested.nested_tensor([[1], [2, <<3 ~ 4>>]])",
    "buffer that is not saved": "obj = net\nnet.register_buffer('b', x * <<1 ~ 2>>, persistent=False)",
    "hook code": "obj = net\nnet[0].register_forward_pre_hook(lambda m, args: args[0] * <<1 ~ 2>>)",
    "hook order": "obj = net\nnet.register_forward_hook(min)\nnet.register_forward_hook(max, prepend=<<False ~ True>>)",
    "hook on a scripted module": "obj = torch.jit.trace(net, x)\n<<~ obj.register_forward_hook(max)>>",
    "scripted weight": "net[0].bias.data += <<0 ~ 1>>\nobj = torch.jit.script(net)",
    "traced constant": "k = x * <<1 ~ 2>>\nobj = torch.jit.trace(lambda x: x * k, x)",
    "compiled code": "obj = torch.compile(lambda x: x + <<1 ~ 2>>, backend='eager')",
    "gradient that is read": "p = net[0].bias\n(p * <<1 ~ 2>>).sum().backward()\nobj = lambda: p.grad",
    "model config": "obj = bert()\nobj.config.is_decoder = <<False ~ True>>",
    "bare config's dtype": "obj = transformers.BertConfig(dtype='float<<16 ~ 32>>')",
}

test_same, test_differ, test_one_key_in_every_process = edit_tests(SAME, DIFFER, PRELUDE)


def test_every_dtype_counts_by_type_and_bytes():
    dtypes = {d for d in vars(torch).values() if isinstance(d, torch.dtype) and "q" not in str(d)}
    raw = [torch.full((32,), n, dtype=torch.uint8) for n in (0, 1)]
    keys = {fp.hash_object(data.view(dtype)[::2]) for data in raw for dtype in dtypes}
    assert len(keys) == 2 * len(dtypes)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_large_tensor_comes_back_from_the_store(dtype, tally):
    @fp.cached
    def make():
        tally()
        return torch.arange(100_000).to(getattr(torch, dtype))[::2]

    assert torch.equal(make(), make())
    assert (make().dtype, tally.count) == (getattr(torch, dtype), 1)


def test_a_tensor_that_is_expanded_to_a_vast_size_is_refused():
    with pytest.raises(fp.UnhashableError, match="repeats its memory"):
        fp.hash_object(torch.zeros(1).expand(10**6, 10**6))
