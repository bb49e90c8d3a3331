"""A captured object counts by the attributes read, until it escapes."""

import pytest

import fingerprint as fp
from support import assert_differ, assert_same

PROGRAM = """
import functools
class Base:
    def inherited(self): return self.other
class Options(Base):
    def __init__(self):
        self.read, self.other = {read}, {other}
        self.inner = self
    def method(self): return self.read
    def leaks(self): return self
    def starred(*args): return args[0].other
    def by_super(self): return super().inherited()
    def by_locals(self): return locals()
    def nested(self): return lambda: self.read
    def counts(self): self.calls += self.read
    @functools.cache
    def memoised(self): return self.read
    @property
    def prop(self): return self.read
    @functools.cached_property
    def lazy(self): return self.read
    @property
    def guarded(self): return 0
    @guarded.setter
    def guarded(self, value): print(self.other)
options = Options()
def obj(x=None):
    {use}
"""
NARROW = [
    "return options.read",
    "return options.inner.inner.read",
    "return options.method()",
    "return map(options.method, x)",
    "return options.prop",
    "return options.lazy",
    "return options.memoised()",
    "return options.nested()",
    "options.counts()",
    "return [options.read for _ in x]",
    "return (options if x else x).read",
    "options.written = options.read",
]
ESCAPES = [
    "return options",
    "return x(options)",
    "return options or x",
    "return (options or x).read",
    "alias = options; return alias.read",
    "return getattr(options, x)",
    "return options.__dict__",
    "return f'{options}'",
    "return options.inner",
    "return options.leaks()",
    "return options.starred()",
    "return options.by_super()",
    "return options.by_locals()",
    "return options.method.__self__",
    "return options.inherited()",
    "options.guarded = 1",
    "x.held = options",
    "with options: pass",
    "match options:\n        case Base(other=1): return 1",
]


@pytest.mark.parametrize("use", NARROW)
def test_only_what_is_read_counts(use):
    assert_same(PROGRAM.format(use=use, read=1, other="<<1 ~ 2>>"))
    assert_differ(PROGRAM.format(use=use, read="<<1 ~ 2>>", other=1))


@pytest.mark.parametrize("use", ESCAPES)
def test_an_object_that_escapes_counts_whole(use):
    assert_differ(PROGRAM.format(use=use, read=1, other="<<1 ~ 2>>"))


@pytest.mark.parametrize("hook", ["__getattr__", "__getattribute__"])
def test_a_hook_means_the_whole_object_and_is_not_run(hook):
    assert_differ(
        f"""
        class Options:
            def {hook}(self, name): raise SystemExit
        options = Options()
        options.other = <<1 ~ 2>>
        obj = lambda: options.read
        """
    )


def test_no_property_is_run():
    class Options:
        @property
        def read(self):
            raise SystemExit

    options = Options()
    assert fp.hash_object(lambda: options.read)


def test_an_attribute_that_appears_counts():
    assert_differ(
        "import types\noptions = types.SimpleNamespace(<<~ n=None>>)\nobj = lambda: options.n"
    )


def test_a_method_hashes_beside_a_live_connection():
    program = """
        import sqlite3
        class Trainer:
            def __init__(self): self.db, self.limit = sqlite3.connect(":memory:"), <<1 ~ 2>>
            def encode(self, text): return text[: self.limit]
        obj = Trainer().encode
    """
    assert_differ(program)
