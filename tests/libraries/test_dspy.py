"""A DSPy program has one key, used or not, and the model that it will ask counts."""

import dspy
import pytest
from dspy.utils import DummyLM

import fingerprint as fp
from support import edit_tests

PRELUDE = """
import dspy
from dspy.utils import DummyLM
dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=False)
lm = DummyLM({"sky": {"answer": "blue"}, "sea": {"plan": "look", "answer": "green"}})
dspy.configure(lm=lm, adapter=None, num_threads=8)
class Ask(dspy.Module):
    def __init__(self):
        self.think = dspy.ChainOfThought("question -> answer")
    def forward(self, question):
        return self.think(question=question)
"""
OTHER_MODEL = "\ndspy.configure(lm=dspy.LM('openai/<<small ~ large>>'))"
SAME = {
    "predictor used": "obj = dspy.Predict('question -> answer')\n<<~ obj(question='sky')>>",
    "program used": "ask = Ask()\nobj = lambda q: ask(q).answer\n<<~ obj('sea')>>",
    "threads": "obj = Ask()\ndspy.configure(num_threads=<<1 ~ 2>>)",
    "credentials": "obj = dspy.LM('openai/small', api_key='<<a ~ b>>')",
}
DIFFER = {
    "model under a predictor": "obj = dspy.Predict('a -> b')" + OTHER_MODEL,
    "model under a program": "ask = Ask()\nobj = lambda q: ask.forward(q)" + OTHER_MODEL,
    "model under the module": "obj = lambda: dspy.Predict('a -> b')" + OTHER_MODEL,
    "model under a class": "from dspy import Predict\nobj = lambda: Predict('a -> b')"
    + OTHER_MODEL,
    "model under the project's class": "obj = lambda: Ask()" + OTHER_MODEL,
    "model under the settings": "from dspy import settings\nobj = lambda: settings.lm"
    + OTHER_MODEL,
    "model of its own": "obj = Ask()\nobj.set_lm(dspy.LM('openai/<<small ~ large>>'))",
    "temperature": "obj = Ask()\ndspy.configure(lm=dspy.LM('openai/a', temperature=<<0 ~ 1>>))",
    "endpoint": "obj = dspy.LM('openai/a', api_base='http://127.0.0.1:<<1 ~ 2>>')",
    "adapter": "obj = Ask()\ndspy.configure(adapter=dspy.<<JSON ~ XML>>Adapter())",
    "field": "obj = dspy.Predict('a -> <<b ~ c>>')",
    "field's type": "obj = dspy.Predict('a -> b: <<int ~ float>>')",
    "instructions": "obj = dspy.Predict(dspy.Signature('a -> b', '<<Be brief ~ Be kind>>'))",
    "signature's docstring": "class S(dspy.Signature):\n    '<<a ~ b>>'\n    a: str = dspy.InputField()\nobj = dspy.Predict(S)",
    "field's description": "class S(dspy.Signature):\n    a: str = dspy.InputField(desc='<<a ~ b>>')\nobj = dspy.ChainOfThought(S)",
    "demos": "obj = dspy.Predict('a -> b')\nobj.demos = [dspy.Example(a='x', b='<<y ~ z>>')]",
    "tool": "def tool(a: str):\n    return <<1 ~ 2>>\nobj = dspy.ReAct('a -> b', [tool])",
    "stage of the project's own": "obj = Ask()\nobj.stage = <<1 ~ 2>>",
    "history that code reads": "obj = lambda: len(lm.history)\n<<~ lm.history.append(1)>>",
}
test_same, test_differ, test_processes = edit_tests(SAME, DIFFER, PRELUDE)


@pytest.fixture
def ask():
    dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=False)
    program = dspy.Predict("question -> answer")
    return fp.cached(lambda question: program(question=question).answer)


def test_a_hit_is_for_the_model_of_the_context(ask):
    models = [DummyLM({"sky": {"answer": answer}}) for answer in ("blue", "grey", "blue")]
    answers = []
    for model in models:
        with dspy.context(lm=model):
            answers.append(ask("sky"))
    assert answers == ["blue", "grey", "blue"]
    assert [len(model.history) for model in models] == [1, 1, 0]


@pytest.mark.filterwarnings("ignore::fingerprint.CacheWarning")
def test_an_optimizer_gets_its_trace(ask):
    for _ in range(2):
        with dspy.context(lm=DummyLM({"sky": {"answer": "blue"}}), trace=[]):
            ask("sky")
            assert [prediction.answer for _, _, prediction in dspy.settings.trace] == ["blue"]
