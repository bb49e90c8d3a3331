import pickle
import sys

import cloudpickle
import pytest

import fingerprint as fp
from fingerprint.bytecode import instructions
from support import (
    assert_differ,
    edit_tests,
    python,
    running,
    write,
)

SAME = {
    "comment, docstring and position": '''
        <<~ import os
        >>def obj(text):
            <<pass ~ """Trim."""  # why>>
            return text.strip()
    ''',
    "layout": """
        def obj(rows):
            for row in rows:
                if <<row and not row[0] or row[1] ~ (row
                        and not row[0]
                        or row[1])>>:
                    yield <<row if row[2] else None ~ (row
                        if row[2]
                        else None)>>
    """,
    "layout of and and or": "obj = lambda a, b, c, d: (a or<< ~ \n>> b and<< ~ \n>> c or<< ~ \n>> d)",
    "layout of unpacking": "def obj(row):\n    (_,<< ~ \n>> _, last) = row\n    return last",
    "annotations": "def obj(<<n=1) ~ n: int = 1) -> str>>: return n",
    "nested annotations": """
        def obj(limit):
            def cut(<<text) ~ text: list[str]) -> dict>>:
                return text[:limit]
            return cut
    """,
    "captured local's name": """
        def obj(text):
            <<a ~ z>>, m = text
            return lambda: (<<a ~ z>>, m)
    """,
    "closure variable's name": """
        def make(<<a ~ z>>, m): return lambda: (<<a ~ z>>, m)
        obj = make(1, 2)
    """,
    "nested class moved": '''
        <<~ import os
        >>def <<make ~ build>>():
            def inner():
                class Row:
                    <<pass ~ """A row.""">>
                return Row
            return inner
        obj = <<make ~ build>>()
    ''',
    "module of a logger": """
        from <<a ~ b>> import obj
        ## a.py
        import logging
        def obj(): logging.getLogger(__name__).info("x")
        ## b.py
        import logging
        def obj(): logging.getLogger(__name__).info("x")
    """,
    "neighbour of a body import": """
        def obj():
            import pkg.text
            from pkg.text import clean
            return pkg.text.clean, clean
        ## pkg/__init__.py
        ## pkg/text.py
        def clean(): pass
        OTHER = <<1 ~ 2>>
    """,
    "relative import in a script": """
        def obj():
            try: from . import helper
            except ImportError: return None
    """,
    "environment": """
        import os
        from os import environ
        os.environ["TEST_SETTING"] = "<<a ~ b>>"
        obj = lambda: (os.environ["TEST_SETTING"], environ)
    """,
    "model.eval is not eval": "OTHER = <<1 ~ 2>>\nobj = lambda model: model.eval()",
    "vars of an argument": "OTHER = <<1 ~ 2>>\ndef obj(x):\n    <<a ~ b>> = x\n    return vars(x)",
    "comment in a module imported by name": """
        import importlib
        obj = lambda name: importlib.import_module("plug" + name)
        ## plugin.py
        N = 1<<~ # why>>
    """,
    "global named like a builtin": """
        class Attributes(dict):
            def __getattr__(self, name): raise SystemExit
        filter = Attributes()
        obj = lambda: len
    """,
}
HELPER = "\n## helper.py\ndef clean(text): return text.<<lower ~ upper>>()\n"
DIFFER = {
    "local name under eval": "def obj():\n    <<a ~ b>> = 1\n    return eval('a')",
    "global under eval": "N = <<1 ~ 2>>\nobj = lambda: eval('N')",
    "global under an alias of eval": "N = <<1 ~ 2>>\ndef obj(run=eval): return run('N')",
    "global under globals()": "N = <<1 ~ 2>>\nobj = lambda name: globals()[name]",
    "global in a query": "N = <<1 ~ 2>>\nWHERE = 'n > @N'\nobj = lambda frame: frame.query(WHERE)",
    "global in a class body": "N = <<1 ~ 2>>\ndef obj():\n    class Row: n = N\n    return Row",
    "closure order": "def make(a, b): return lambda: <<a - b ~ b - a>>\nobj = make(1, 2)",
    "nested closure order": "def obj(a, b): return lambda: <<a - b ~ b - a>>",
    "keyword name": "obj = lambda f: f(<<a ~ b>>=1)",
    "test inverted": "def obj(x):\n    if <<x ~ not x>>: return 1\n    return 2",
    "grouping of and and or": "obj = lambda a, b, c: <<(a or b) and c ~ a or (b and c)>>",
    "global through __globals__": "N = <<1 ~ 2>>\nobj = lambda f: f.__globals__['N']",
    "annotation that picks an overload": "def obj(f):\n    def g(n: <<int ~ str>>): pass\n    f.register(g)",
    "docstring of a chat tool": 'def f(): "<<a ~ b>>"\nobj = lambda t: t.apply_chat_template([], tools=[f])',
    "async": "<<~ async >>def obj(): return 1",
    "module name that is returned": """
        from <<a ~ b>> import obj
        ## a.py
        def obj(): return __name__
        ## b.py
        def obj(): return __name__
    """,
    "docstring that is read": 'def task(): "<<a ~ b>>"\nTASKS = [task]\nobj = lambda: [t.__doc__ for t in TASKS]',
    "nested docstring that is read": 'def obj():\n    def task(): "<<a ~ b>>"\n    return task.__doc__',
    "nested subclass's docstring": 'def obj(base):\n    class Row(base): "<<a ~ b>>"\n    return Row',
    "annotation that is read": """
        import typing
        def parse(n: <<int ~ float>>): pass
        obj = lambda: typing.get_type_hints(parse)
    """,
    "annotation that a nested decorator reads": """
        def obj(check):
            @check
            def parse(n: <<int ~ float>>): pass
    """,
    "import in the body": "def obj():\n    import helper as h\n    return h.clean" + HELPER,
    "import in a nested function": "def obj():\n    def f():\n        from helper import clean\n        return clean\n    return f"
    + HELPER,
    "import used by a nested function": "def obj():\n    import helper\n    return lambda: helper.clean"
    + HELPER,
    "import into a global": "def obj():\n    global helper\n    import helper" + HELPER,
    "import by a constant name": "import importlib\nobj = lambda: importlib.import_module('helper')"
    + HELPER,
    "import by a computed name": "import importlib\nobj = lambda name: importlib.import_module(name)"
    + HELPER,
    "relative import in the body": """
        from pkg.steps import obj
        ## pkg/__init__.py
        ## pkg/steps.py
        def obj():
            from . import text
            return text.N
        ## pkg/text.py
        N = <<1 ~ 2>>
    """,
    "plugin that an import registers": """
        from registry import STEPS
        def load(): import plugin
        obj = lambda: (STEPS["clean"], load())
        ## registry.py
        STEPS = {}
        ## plugin.py
        import registry
        registry.STEPS["clean"] = lambda: <<1 ~ 2>>
    """,
    "dispatch table": "from helper import clean\nSTEPS = {'a': [clean]}\nobj = lambda: STEPS"
    + HELPER,
    "partial": "import functools, helper\nobj = functools.partial(helper.clean, 'a')" + HELPER,
    "lru_cache": "import functools, helper\nobj = functools.cache(helper.clean)" + HELPER,
    "singledispatch": "import functools, helper\nobj = functools.singledispatch(len)\nobj.register(str, helper.clean)"
    + HELPER,
    "attribute of a cached function": "import functools\nobj = functools.cache(lambda: 1)\nobj.n = <<1 ~ 2>>",
    "library function": "from os.path import <<basename ~ dirname>> as obj",
    "setting on a library's module": "import colorsys\ncolorsys.TEST = <<1 ~ 2>>\nobj = lambda: colorsys.TEST",
    "project function patched into a library": """
        import colorsys
        colorsys.test = lambda: <<1 ~ 2>>
        def obj():
            import colorsys
            return colorsys.test()
    """,
}

test_same, test_differ, test_one_key_in_every_process = edit_tests(SAME, DIFFER)


def test_thousands_of_functions_that_call_each_other():
    assert_differ(
        """
        for n in range(3000):
            exec(f"def f{n}(x): return f{(n + 1) % 3000}(x) + f{n * 7 % 3000}(x)")
        def f2999(x): return f0(x) + <<1 ~ 2>>
        obj = f0
        """
    )


def test_an_unknown_instruction_counts(monkeypatch):
    translate = instructions._translate

    def from_the_future(instruction, code):
        made = translate(instruction, code)
        made[0].name = (
            made[0].name.replace("BINARY_OP", "NEW_OP").replace("LOAD_GLOBAL", "NEW_LOAD")
        )
        return made

    monkeypatch.setattr(instructions, "_translate", from_the_future)
    assert_differ("obj = lambda a, b: a <<+ ~ ->> b")
    assert_differ("N = <<1 ~ 2>>\nobj = lambda: N")


def test_a_library_in_the_body_is_not_imported():
    code = "import sys, fingerprint as fp\ndef f(): import pydantic\nfp.hash_object(f)\nprint('pydantic' in sys.modules)"
    assert python("-c", code).stdout == "False\n"


def test_an_import_that_cannot_be_followed_is_refused():
    program = "import sys\ndef setup(): sys.path.append('lib')\ndef obj():\n    setup()\n    import hidden"
    with running(program) as obj, pytest.raises(fp.UnhashableError, match=r"sys\.path"):
        fp.hash_object(obj)


TRAVELLER = """
import dataclasses, enum, json, re
SPACE = re.compile(" +")
class Side(enum.Enum):
    LEFT = 1
@dataclasses.dataclass(slots=True)
class Options:
    side: Side = Side.LEFT
def squeeze(text): return SPACE.sub(" ", text)
def step(path):
    with open(path) as file:
        return squeeze(json.load(file)), Options()
"""


def test_one_key_in_a_script_a_module_a_spawned_child_and_a_worker(here):
    write(TRAVELLER, first="module.py")
    write(
        TRAVELLER
        + """
import fingerprint as fp
def report(_): return fp.hash_object(step)
if __name__ == "__main__":
    import cloudpickle, module, multiprocessing, pathlib
    pathlib.Path("sent").write_bytes(cloudpickle.dumps(step))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(report(0), fp.hash_object(module.step), pool.apply(report, [0]))
"""
    )
    keys = python("main.py").stdout.split()
    worker = (
        "import pickle, fingerprint as fp; print(fp.hash_object(pickle.load(open('sent', 'rb'))))"
    )
    assert keys == python("-c", worker).stdout.split() * 3


def test_a_closure_survives_cloudpickle():
    def make(limit):
        return lambda text: text[:limit]

    assert fp.hash_object(pickle.loads(cloudpickle.dumps(make(1)))) == fp.hash_object(make(1))


def test_lazy_imports_are_followed():
    keyword = "lazy " if sys.version_info >= (3, 15) else ""
    assert_differ(f"{keyword}from helper import clean\nobj = lambda: clean" + HELPER)
    assert_differ(
        """
import importlib.util, sys
spec = importlib.util.find_spec("helper")
spec.loader = importlib.util.LazyLoader(spec.loader)
helper = sys.modules["helper"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(helper)
obj = lambda: helper.clean"""
        + HELPER
    )
