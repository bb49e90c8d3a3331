"""A diff names the edited thing, and nothing else."""

import json

import pytest
from hypothesis import given

import fingerprint as fp
from strategies import values
from support import difference

EDITS = {
    "constant": ("N = <<1 ~ 2>>\ndef obj(): return N", "obj → N: 1 → 2"),
    "constant read twice": (
        "N = <<1 ~ 2>>\ndef f(): return N\ndef obj(): return f(), N",
        "obj → N: 1 → 2",
    ),
    "closure": ("def make(n): return lambda: n\nobj = make(<<1 ~ 2>>)", "<lambda> → n: 1 → 2"),
    "default": ("def obj(n=<<1 ~ 2>>): pass", "obj → default of n: 1 → 2"),
    "pattern": (
        "import re\nWS = re.compile(r'<<\\s+ ~ [\\s.]+>>')\ndef clean(): return WS.sub\ndef obj(): clean()",
        "obj → clean → WS: pattern '\\s+' → '[\\s.]+'",
    ),
    "helper": (
        "def fold(t): return t.<<lower ~ upper>>()\ndef obj(): fold()",
        "obj → fold: code changed (main.py:1): lower → upper",
    ),
    "code that reads another global": (
        "A = B = 1\ndef obj(): return <<A ~ A + B>>",
        "obj: code changed (main.py:2)",
    ),
    "code that lets an object escape": (
        "import types\nargs = types.SimpleNamespace(a=1, b=2)\ndef obj(): return args<<.a ~ >>",
        "obj: code changed (main.py:3)",
    ),
    "inside a cycle": (
        "N = <<1 ~ 2>>\ndef a(): return b(), obj()\ndef b(): return a(), N\ndef obj(): return a()",
        "obj → a → b → N: 1 → 2",
    ),
    "attribute": (
        "import types\nargs = types.SimpleNamespace(n=<<1 ~ 2>>)\ndef obj(): args.n",
        "obj → args.n: 1 → 2",
    ),
    "module's constant": ("import m\ndef obj(): m.N\n## m.py\nN = <<1 ~ 2>>", "obj → m.N: 1 → 2"),
    "base's method": (
        "class Base:\n    def run(self): return 1 <<+ ~ ->> self.n\nclass Step(Base): pass\nobj = [Step()]",
        "obj[0] → Step → Base.run: code changed (main.py:2)",
    ),
    "class": ("class A: n = 1\nclass B: n = 2\nobj = [<<A ~ B>>()]", "obj[0]: A → B"),
    "dataclass default": (
        "import dataclasses\n@dataclasses.dataclass\nclass obj:\n    n: int = <<1 ~ 2>>",
        "obj.n: 1 → 2",
    ),
    "pydantic type": (
        "import pydantic\nclass obj(pydantic.BaseModel):\n    n: <<int ~ float>>",
        "obj.__annotations__['n']: builtins.int → builtins.float",
    ),
    "enum value": (
        "import enum\nclass Side(enum.Enum): A = <<1 ~ 2>>\nobj = Side.A",
        "Side.value: 1 → 2",
    ),
    "library function": (
        "from math import <<floor ~ ceil>> as f\ndef obj(): f()",
        "obj → f: math.floor → math.ceil",
    ),
    "shadowed builtin": ("<<~ len = 5>>\ndef obj(): len", "obj → len: added 5"),
    "nested setting": ("obj = {'a': [{'b': '<<x ~ y>>'}]}", "obj['a'][0]['b']: 'x' → 'y'"),
    "type": ("obj = [<<1 ~ [1]>>]", "obj[0]: 1 → list"),
    "inserted item": ("obj = [1, <<~ 5, >>2, 3]", "obj[1]: added 5"),
    "removed key": ("obj = {'a': 1<<, 'b': 2 ~ >>}", "obj['b']: removed 2"),
    "set member": ("obj = {'a'<<~ , 'b'>>}", "obj: added 'b'"),
    "list order": ("obj = [<<1, 2 ~ 2, 1>>]", "obj: same items, different order"),
    "dict order": (
        "T = {<<1: 1, 2: 2 ~ 2: 2, 1: 1>>}\ndef obj(): T",
        "obj → T: same items, different order",
    ),
    "long list's order": (
        "obj = list(range(9000))<<~ [::-1]>>",
        "obj: same items, different order",
    ),
    "long list's item": ("obj = list(range(9000))\n<<~ obj[7777] = 0>>", "obj[7777]: changed"),
    "long list's row": (
        "obj = [{'n': n} for n in range(9000)]\n<<~ obj[77]['n'] = 0>>",
        "obj[77]: changed",
    ),
    "long list's length": ("obj = list(range(<<9000 ~ 9001>>))", "obj: length 9,000 → 9,001"),
    "end of a long text": (
        "obj = ['a' * 99 + '<<b ~ c>>']",
        f"obj[0]: '…{'a' * 20}b' → '…{'a' * 20}c'",
    ),
    "file": (
        "import fingerprint as fp\nobj = [fp.File('d')]\n## d/a\n<<1 ~ 2>>\n## d/b\n1",
        "obj[0]['a']: file content changed",
    ),
    "pattern's flags": (
        "import re\nobj = [re.compile(b'a', <<re.I ~ re.M>>)]",
        "obj[0]: flags 'IGNORECASE' → 'MULTILINE'",
    ),
    "date": (
        "import datetime\nobj = [datetime.date(2020, 1, <<1 ~ 2>>)]",
        "obj[0]: '2020-01-01' → '2020-01-02'",
    ),
    "base": ("class A: pass\nclass B: pass\nclass obj(<<A ~ B>>): pass", "obj → base: A → B"),
    "method of many objects": (
        "class Row:\n    def f(self): return <<1 ~ 2>>\nobj = [Row() for _ in range(900)]",
        "obj → Row.f: code changed (main.py:2): 1 → 2",
    ),
    "rule": (
        "class A:\n    def __fingerprint__(self): return self.n\nobj = A()\nobj.n = <<1 ~ 2>>",
        "A: 1 → 2",
    ),
    "pin": (
        "import fingerprint as fp\nclass A: pass\nobj = fp.pin(A(), '<<a ~ b>>')",
        "A: 'a' → 'b'",
    ),
}


@pytest.mark.parametrize(("program", "expected"), EDITS.values(), ids=EDITS)
def test_the_edit_is_named(program, expected):
    assert [f"{change.path}: {change.message}" for change in difference(program)] == [expected]


def test_two_edits_give_two_lines():
    found = difference("A, BEE = <<1, 'x' ~ 2, 'y'>>\ndef obj(): return A, BEE")
    old, new = (f"{key[:4]}…{key[-2:]}" for key in (found.old_key, found.new_key))
    assert (
        str(found)
        == repr(found)
        == f"obj: {old} → {new}\n  obj → A     1 → 2\n  obj → BEE   'x' → 'y'"
    )


@pytest.mark.parametrize(
    ("program", "paths"),
    [
        (
            "class obj:\n    def __init__(s): s.n = <<1 ~ 2>>\n    def run(s): return <<3 ~ 4>>",
            ["obj.__init__", "obj.run"],
        ),
        (
            "def make(n): return lambda: n\nf, g = make(<<1 ~ 2>>), make(<<1 ~ 2>>)\ndef obj(): f, g",
            ["obj → f → n", "obj → g → n"],
        ),
        (
            "class N: pass\nobj = N()\nobj.v, obj.k = <<0 ~ 1>>, [N() for _ in range(900)]\n"
            "for k in obj.k: k.up = obj\nobj.k[77].v = <<0 ~ 1>>",
            ["N.k[77]", "N.v"],
        ),
    ],
)
def test_one_edit_does_not_hide_another(program, paths):
    assert sorted(change.path for change in difference(program)) == paths


def test_another_python_is_one_cause(tmp_path):
    fp.snapshot(lambda: 1).save(tmp_path / "a.json")
    document = json.loads((tmp_path / "a.json").read_text()) | {"python": "3.9"}
    (tmp_path / "a.json").write_text(json.dumps(document))
    (change,) = fp.diff(fp.Snapshot.load(tmp_path / "a.json"), lambda: 2)
    assert (change.kind, change.old) == ("python", "3.9")


def test_control_characters_are_spelled_out():
    text = str(fp.diff({"\x1b[2J": "a"}, {"\x1b[2J": "\x1b[31m\n\u202e"}))
    assert text.splitlines()[1] == "  obj['\\x1b[2J']   'a' → '\\x1b[31m\\n\\u202e'"


@given(values, values)
def test_a_diff_is_empty_exactly_when_the_keys_are_equal(first, second):
    assert fp.snapshot(first).key == fp.hash_object(first)
    assert bool(fp.diff(first, second)) == (fp.hash_object(first) != fp.hash_object(second))
