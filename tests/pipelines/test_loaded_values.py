"""What a memo, a lazy load or an lru_cache keeps for later rows and calls: files, and state."""

import functools

import pytest
from probes import texts
from reruns import compare

import fingerprint as fp
import fingerprint.datasets
from support import cases

PRELUDE = """\
import functools, heapq, random
import numpy as np, pandas as pd
from datasets import Dataset
import fingerprint.datasets
TABLE = 'TABLE.JSON'  # a file that the code names would count for every row anyway
def read(name): return Path(name).read_text()
"""
# Each defines `get`, which makes its value only once.
KEEPERS = {
    "lru_cache": "get = functools.cache(lambda: make())",
    "memo": """
memo = {}
def look_up(name):
    if name not in memo: memo[name] = {"only": make}[name]()
    return memo[name]
def get(): return look_up("only")
""",
    "lazy load": """
value = None
def get():
    global value
    if value is None: value = make()
    return value
""",
    "thread-local": """
local = threading.local()
def get():
    if not hasattr(local, "value"): local.value = make()
    return local.value
""",
}
RUNNERS = {
    "step": """
rows = Dataset.from_dict({"text": list(WORDS)})
result = fp.datasets.map(rows, lambda row: {"out": use(row["text"])})["out"][:]
""",
    "calls": """
result = list(map(fp.cached(lambda word: use(word)), WORDS))
""",
}
keepers = pytest.mark.parametrize("keeper", KEEPERS.values(), ids=KEEPERS)
runners = pytest.mark.parametrize("runner", RUNNERS.values(), ids=RUNNERS)
EDITED = '## table.json\n{"a": {"b": "<<old ~ new>>"}}'


def assert_follows_the_file(program, runner):
    first, again, edited = compare(f"{PRELUDE}WORDS = 'abc'\n{program}\n{runner}{EDITED}")
    assert edited.result != first.result
    assert (first.warnings, again.misses) == ([], 0)


@keepers
@runners
def test_a_file_that_went_into_the_value(keeper, runner):
    program = "def make(): return read(TABLE.lower())\ndef use(word): return word + get()\n"
    assert_follows_the_file(program + keeper, runner)


@keepers
@runners
def test_a_file_that_the_value_read_later_and_kept(keeper, runner):
    program = """
class Table:
    @functools.cached_property
    def text(self): return read(TABLE.lower())
def make(): return Table()
def use(word): return word + get().text
"""
    assert_follows_the_file(program + keeper, runner)


WRAPPED = {
    "a bound method": """
class Files:
    def load(self, name): return read(name)
load = functools.lru_cache(Files().load)
""",
    "an object": """
class Files:
    def __call__(self, name): return read(name)
load = functools.lru_cache(Files())
""",
    "a partial": "load = functools.cache(functools.partial(read))",
    "a library's decorator": """
@functools.cache
@np.errstate(all="ignore")
def load(name): return read(name)
""",
    "a class": """
@functools.cache
class load:
    def __init__(self, name): self.text = read(name)
    def __str__(self): return self.text
""",
    "a library's reader": "load = functools.cache(pd.read_json)",
}


@cases(WRAPPED)
@runners
def test_an_lru_cache_of_any_callable(program, runner):
    use = "\ndef use(word): return word + str(load(TABLE.lower()))"
    assert_follows_the_file(program + use, runner)


# These are known to change from the first use, so one row is enough.
CHANGED = {
    "a generator in an object": """
class Noise:
    def __init__(self): self.sources = {"main": random.Random(0)}
def make(): return Noise()
def use(word): return get().sources["main"].random()
""",
    "a generator in a tuple": """
def make(): return "name", np.random.default_rng(0)
def use(word): return get()[1].random()
""",
    "an operator on a list": """
def make(): return []
def use(word):
    history = get()
    history += word
    return len(history)
""",
    "an operator on an array": """
def make(): return np.zeros(1)
def use(word):
    total = get()
    total += 1
    return total.item()
""",
    "a shuffle": """
def make(): return list("abcdefgh")
def use(word):
    choices = get()
    random.Random(word).shuffle(choices)
    return "".join(choices)
""",
    "a heap": """
def make(): return []
def use(word):
    heapq.heappush(get(), word)
    return len(get())
""",
}


@cases(CHANGED)
@keepers
@runners
def test_a_value_that_its_first_use_changes(program, keeper, runner):
    compare(f"{PRELUDE}WORDS = <<'a' ~ 'abc'>>\n{program}\n{keeper}\n{runner}", (0, 1))


@keepers
@runners
def test_a_value_that_a_library_changes_unseen(keeper, runner):
    program = """
def make(): return np.zeros(1)
def use(word): return get().__iadd__(1).item()
"""
    compare(f"{PRELUDE}WORDS = <<'ab' ~ 'abc'>>\n{program}\n{keeper}\n{runner}", (0, 1))


UNCHANGED = {
    "an operator on a string": """
def make(): return "prefix "
def use(word):
    text = get()
    text += word
    return text
""",
    "a logger, which leads to a stream": """
import logging
def make(): return logging.getLogger("program"), os
def use(word): return get()[0].name + word
""",
    "numbers from a list": """
def make(): return [0, 1]
def use(word):
    random.Random(get()[0])
    total = get()[1]
    total += len(word)
    return total
""",
}


@cases(UNCHANGED)
@keepers
def test_a_value_that_is_only_used_costs_no_miss(program, keeper):
    runner = RUNNERS["calls"]
    _, grown = compare(f"{PRELUDE}WORDS = <<'ab' ~ 'abc'>>\n{program}\n{keeper}\n{runner}", (0, 1))
    assert (grown.misses, grown.warnings) == (1, [])


@runners
def test_a_thread_local_that_other_code_filled_counts(runner):
    program = """
def make(): return "default"
def use(word): return word + get()
"""
    fill = "local.value = <<'old' ~ 'new'>>"
    compare(f"{PRELUDE}WORDS = 'ab'\n{program}{KEEPERS['thread-local']}{fill}\n{runner}")


@keepers
@runners
def test_a_value_that_other_code_changed(keeper, runner):
    program = "def make(): return {}\ndef use(word): return word * get()['times']\n"
    change = "\nget()['times'] = <<1 ~ 2>>\n"
    compare(f"{PRELUDE}WORDS = 'ab'\n{program}{keeper}{change}{runner}", (0, 1))


@runners
@pytest.mark.parametrize("before", ["", "get()"])
def test_an_iterator_in_an_lru_cache(before, runner):
    program = "def make(): return (n for n in range(9))\ndef use(word): return next(get())\n"
    keeper = KEEPERS["lru_cache"]
    compare(f"{PRELUDE}WORDS = <<'ab' ~ 'abc'>>\n{program}{keeper}\n{before}\n{runner}", (0, 1))


DATABASE = """
def make():
    db = sqlite3.connect(":memory:")
    db.execute("create table seen(word primary key)")
    return db
def add(word): return get().execute("insert or ignore into seen values (?)", [word]).rowcount
def count(word): return get().execute("select count(*) from seen").fetchone()[0]
"""


@keepers
@runners
def test_a_function_that_writes_through_its_connection(keeper, runner):
    words = "WORDS = <<'ab' ~ 'abAB'>>\ndef use(word): return add(word.lower())\n"
    first, _ = compare(f"{PRELUDE}{DATABASE}{words}{keeper}\n{runner}", (0, 1))
    assert "not " in first.warnings[0]


@keepers
@runners
@pytest.mark.parametrize("between", ["count('')", "add('x')"])
def test_other_code_that_uses_the_connection(between, keeper, runner):
    runs = f"{runner}first = result\n{between}\n{runner}result = first, result\n"
    compare(f"{PRELUDE}{DATABASE}WORDS, use = 'ab', count\n{keeper}\n{runs}", (0, 0))


def test_a_connection_that_is_no_lazy_load_is_still_refused():
    program = f"""{PRELUDE}{DATABASE}{KEEPERS["lazy load"]}
other = make()
get()
result = fp.cached(lambda: (count(""), other))()
"""
    with pytest.raises(fp.UnhashableError):
        compare(program)


@pytest.mark.parametrize("variable", ["tokenizer", "local.tokenizer"])
def test_a_lazy_load_may_set_up_what_it_loads(variable, probe):
    names = {"__name__": "program", "probe": probe}
    program = f"""
import threading, types
tokenizer, local = None, threading.local()
local.tokenizer = None
def pad(row):
    global tokenizer
    if {variable} is None:
        {variable} = types.SimpleNamespace(end="!")
        {variable}.padding = {variable}.end
    probe("")
    return {{"padded": row["text"] + {variable}.padding}}
"""
    for words in ("ab", "abc"):
        exec(compile(program, __file__, "exec"), fresh := dict(names))
        result = fp.datasets.map(texts(words), fresh["pad"])
    assert (result["padded"][:], probe.count) == (["a!", "b!", "c!"], 3)


def test_an_lru_cache_around_a_cached_function_is_no_state(probe):
    def make(suffix):
        get = functools.cache(fp.cached(lambda: suffix))
        return lambda row: {"out": probe("") or row["text"] + get()}

    for words, suffix, computed in [("ab", "!", 2), ("abc", "!", 3), ("abc", "?", 6)]:
        result = fp.datasets.map(texts(words), make(suffix))
        assert (result["out"][:], probe.count) == ([word + suffix for word in words], computed)


def test_a_method_is_one_whatever_it_calls_its_object():
    program = """
class Toggle:
    def __init__(this): this.on = False
    def __call__(this, row):
        this.on = not this.on
        return {"on": this.on}
rows = Dataset.from_dict({"text": list(<<"ab" ~ "xab">>)})
result = fp.datasets.map(rows, Toggle())["on"][:]
"""
    compare(PRELUDE + program, (0, 1))
