import copy
import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fingerprint as fp
from strategies import values
from support import edit_tests

SAME = {
    "bare dict order": "obj = [{<<1: 'a', 'b': 2 ~ 'b': 2, 1: 'a'>>}]",
    "bare dict with tuple keys": "obj = {<<(1, 2): 1, (3,): 2 ~ (3,): 2, (1, 2): 1>>}",
    "order in many rows": "obj = [{<<'a': n, 'b': 'x' ~ 'b': 'x', 'a': n>>} for n in range(900)]",
    "order in ragged rows": "obj = [{<<n: 1, -1: 2 ~ -1: 2, n: 1>>} for n in range(900)]",
    "set order": "obj = set(<<'the quick brown fox' ~ 'xof nworb kciuq eht'>>)",
    "aliasing": "row = [1, 'a']\nobj = [<<row ~ list(row)>> for _ in range(900)]",
    "shared long text": "text = 'a' * 9000\nobj = [<<text ~ 'a' * (9000 + n - n)>> for n in range(300)]",
    "vocabulary order": """
        words = {f"w{n}": n for n in <<range(1000) ~ reversed(range(1000))>>}
        inverse = {n: word for word, n in words.items()}
        obj = lambda: (words, inverse)
    """,
    "attribute order": "import types\nobj = types.SimpleNamespace(<<a=1, b=2 ~ b=2, a=1>>)",
    "standard values": """
        import array, collections, csv, datetime, decimal, functools, json, operator, random, struct
        obj = [
            array.array("i", [1]), collections.Counter("aab"), collections.ChainMap({1: 2}),
            datetime.timedelta(1), decimal.Decimal("1.5"), operator.itemgetter(1), slice(1, 2),
            memoryview(b"ab"), struct.Struct("<i"), json.JSONDecoder(), csv.get_dialect("excel"),
            functools.cmp_to_key(max), random.Random(1), ValueError("x"), list[int], int | None,
        ]
    """,
}
DIFFER = {
    "int and float": "obj = <<1 ~ 1.0>>",
    "int and bool in bulk": "obj = [[<<1 ~ True>>]] * 900",
    "held dict order": "table = {<<1: 1, 2: 2 ~ 2: 2, 1: 1>>}\nobj = lambda: table",
    "held rows order": "rows = [{<<'a': 1, 'b': 1 ~ 'b': 1, 'a': 1>>}] * 900\nobj = lambda: rows",
    "one short of a vocabulary": """
        words = {f"w{n}": n for n in <<range(999) ~ reversed(range(999))>>}
        obj = lambda: words
    """,
    "counts are no vocabulary": """
        counts = {f"w{n}": n // 2 for n in <<range(2000) ~ reversed(range(2000))>>}
        obj = lambda: counts
    """,
    "ordered vocabulary": """
        import collections
        obj = collections.OrderedDict((str(n), n) for n in <<range(1000) ~ reversed(range(1000))>>)
    """,
    "vocabulary ids": "obj = {f'w{n}': <<n ~ n + 1>> for n in range(1000)}",
    "row boundary": "obj = [[0]] * 900 + <<[[1, 2], [3]] ~ [[1], [2, 3]]>>",
    "row type": "obj = [[0]] * 900 + [<<[1] ~ (1,)>>]",
    "field name": "obj = [{'a': 1}] * 900 + [{'<<a ~ b>>': 1}]",
    "end of long text": "obj = 'a' * 5_000_000 + '<<a ~ b>>'",
    "set and frozenset": "obj = <<set ~ frozenset>>('ab')",
    "items that a subclass hides": """
        class Quiet(dict):
            def items(self): return []
        obj = Quiet(a=<<1 ~ 2>>)
    """,
    "attribute of a subclass": """
        import collections
        class Table(collections.defaultdict): pass
        obj = Table(list)
        obj.limit = <<1 ~ 2>>
    """,
    "proxied factory": """
        import collections, types
        obj = types.MappingProxyType(collections.defaultdict(<<int ~ str>>))
    """,
    "position in a buffer": "import io\nobj = io.StringIO('ab')\nobj.read(<<0 ~ 1>>)",
    "exception": "obj = OSError(1, 'a', '<<b ~ c>>')",
    "time zone": "import datetime as d\nobj = d.datetime(1, 1, 1, tzinfo=<<None ~ d.UTC>>)",
    "decimal places": "import decimal\nobj = decimal.Decimal('<<1.0 ~ 1.00>>')",
    "struct format": "import struct\nobj = struct.Struct('<<i ~ q>>')",
    "pattern flags": "import re\nobj = re.compile('a', <<0 ~ re.I>>)",
    "pattern engine": "import re, regex\nobj = <<re ~ regex>>.compile('a')",
    "named list": "import regex\nobj = regex.compile(r'\\L<w> ', w=['a', '<<b ~ c>>'])",
}

test_same, test_differ, test_one_key_in_every_process = edit_tests(SAME, DIFFER)


def test_a_key_is_32_hex_digits():
    assert re.fullmatch("[0-9a-f]{32}", fp.hash_object(None))


def test_dict_order_counts_on_request():
    first, second = [{"a": 1, "b": 2}], [{"b": 2, "a": 1}]
    assert fp.hash_object(first, dict_order=True) != fp.hash_object(second, dict_order=True)


def test_a_used_pattern_keeps_its_key():
    import regex

    for pattern in (re.compile(r"\w+"), regex.compile(r"\p{L}+")):
        before = fp.hash_object(pattern)
        pattern.findall("two words")
        assert fp.hash_object(pattern) == before


def test_hasher_frames_its_updates():
    def digest(*objects):
        hasher = fp.Hasher()
        for obj in objects:
            hasher.update(obj)
        return hasher.hexdigest()

    assert digest([1]) == fp.Hasher.hash([1]) == fp.hash_object([1])
    assert len({digest(), digest("ab", "c"), digest("a", "bc"), digest("c", "ab")}) == 4


def test_a_copied_hasher_goes_its_own_way():
    hasher = fp.Hasher()
    hasher.update(1)
    twin = hasher.copy()
    twin.update(2)
    assert hasher.hexdigest() == fp.hash_object(1) != twin.hexdigest()


def spelled(value):
    """Text that is equal exactly when types and values are."""
    if isinstance(value, dict):
        return f"dict{sorted((spelled(k), spelled(v)) for k, v in value.items())}"
    if isinstance(value, frozenset):
        return f"set{sorted(map(spelled, value))}"
    if isinstance(value, (list, tuple)):
        return f"{type(value).__name__}{list(map(spelled, value))}"
    return repr(value)


def rebuilt(value, rng):
    """An equal value with nothing shared, and its dicts in another order."""
    if isinstance(value, dict):
        return {k: rebuilt(value[k], rng) for k in rng.sample(list(value), len(value))}
    if isinstance(value, (list, tuple)):
        return type(value)(rebuilt(item, rng) for item in value)
    return copy.deepcopy(value)


@given(values, st.sampled_from([1, 300]))
def test_equal_values_have_equal_keys(value, repeats):
    rows = [value] * repeats
    assert fp.hash_object(rows) == fp.hash_object(rebuilt(rows, random.Random(0)))


@given(st.lists(values, min_size=2, max_size=12), values, st.sampled_from([0, 300]))
def test_unequal_values_have_unequal_keys(candidates, filler, repeats):
    keys = {fp.hash_object([filler] * repeats + [value]) for value in candidates}
    assert len(keys) == len(set(map(spelled, candidates)))


@pytest.mark.parametrize("place", [0, 2047, 2048, 8191, 8192, 19_999])
def test_every_item_of_a_long_list_counts(place):
    for rows in (list(range(20_000)), [{"n": n} for n in range(20_000)]):
        edited = json.loads(json.dumps(rows))
        edited[place] = {"n": -1}
        assert fp.hash_object(rows) != fp.hash_object(edited)
