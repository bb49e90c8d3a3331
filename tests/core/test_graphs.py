import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fingerprint as fp
from support import python


class Link:
    def __init__(self, value=0):
        self.value = value


def nest(leaf, depth):
    for _ in range(depth):
        leaf = [leaf]
    return leaf


def test_deep_nesting_reaches_the_leaf():
    assert fp.hash_object(nest(1, 10_000)) != fp.hash_object(nest(2, 10_000))


def test_nesting_past_the_limit_is_refused():
    with pytest.raises(fp.UnhashableError, match="100,000 levels") as caught:
        fp.hash_object(nest(1, 100_010))
    assert len(str(caught.value)) < 1000


@pytest.mark.parametrize("width", [2, 300])
def test_sharing_is_read_once(width):
    def doubled(leaf):
        for _ in range(40):
            leaf = [leaf] * width
        return leaf

    assert fp.hash_object(doubled(1)) == fp.hash_object(doubled(1)) != fp.hash_object(doubled(2))


def test_a_long_ring_of_equal_nodes_shows_where_it_differs():
    def ring(marked):
        links = [Link(n in (0, marked)) for n in range(5000)]
        for n, link in enumerate(links):
            link.before, link.after = links[n - 1], links[(n + 1) % len(links)]
        return links[0]

    assert fp.hash_object(ring(2500)) == fp.hash_object(ring(2500)) != fp.hash_object(ring(2501))


graphs = st.lists(
    st.tuples(st.integers(0, 1), st.lists(st.integers(0, 4), max_size=2)), min_size=5, max_size=5
)


def linked(graph, collect, order):
    links = {n: Link(graph[n][0]) for n in order}
    for n in order:
        links[n].near = collect(links[m] for m in graph[n][1])
    return links


@given(graphs, st.permutations(range(5)))
def test_cycles_through_sets_do_not_depend_on_addresses(graph, order):
    assert fp.hash_object(linked(graph, set, range(5))[0]) == fp.hash_object(
        linked(graph, set, order)[0]
    )


@given(graphs, graphs)
def test_equal_keys_mean_that_no_walk_tells_two_nodes_apart(first, second):
    graph = first + [(value, [m + 5 for m in near]) for value, near in second]
    colours = [value for value, _ in graph]
    for _ in graph:
        colours = [
            hash((colours[n], *(colours[m] for m in near))) for n, (_, near) in enumerate(graph)
        ]
    keys = [fp.hash_object(link) for link in linked(graph, list, range(10)).values()]
    for a, b in itertools.combinations(range(10), 2):
        assert keys[a] != keys[b] or colours[a] == colours[b]


class Saved(Link):
    def __getstate__(self):
        return vars(self)


def test_a_long_but_finite_chain_of_recipes_is_read():
    def chain(value):
        for _ in range(3000):
            value = Saved(value)
        return value

    assert fp.hash_object(chain(1)) != fp.hash_object(chain(2))


@pytest.mark.parametrize(
    "recipe",
    [
        "Endless, (), {'next': Endless()}",
        "Endless, (), {'fat': bytes(1 << 20), 'next': Endless()}",
        "Endless, (Endless(), Endless())",
        "list, (), None, itertools.count()",
        "dict, (), None, None, ((n, 'x' * 100_000) for n in itertools.count())",
    ],
)
def test_an_endless_reduce_is_refused_in_bounded_memory(recipe):
    code = f"""
import itertools, resource, fingerprint
fingerprint.hashing.walk.DEEPEST = 10_000  # a tenth of the real limit, for a tenth of the time
class Endless:
    def __reduce__(self): return {recipe}
try:
    fingerprint.hash_object(Endless())
except fingerprint.UnhashableError:
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""
    # Through a launcher, because a child starts out with its parent's peak.
    launcher = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {code!r}])"
    peak_kilobytes = int(python("-c", launcher).stdout)
    assert peak_kilobytes < 3e6


def test_hashing_changes_and_consumes_nothing():
    items, rng, link = iter([1, 2]), random.Random(0), Link()
    state, members = rng.getstate(), set(vars(Link))
    fp.hash_object([items, rng, link])
    assert (list(items), rng.getstate(), vars(link)) == ([1, 2], state, {"value": 0})
    assert set(vars(Link)) - {"__annotations__"} == members


def test_eight_threads_get_the_right_keys():
    shared = [{"n": n, "tags": {"a", n}} for n in range(300)]
    objects = [[n, shared, Link(n), lambda: shared, bytes(9 << 20)] for n in range(16)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(fp.hash_object, objects)) == list(map(fp.hash_object, objects))


def test_no_heavy_library_is_imported():
    code = (
        "import sys, datetime, fingerprint as fp\n"
        "fp.hash_object([lambda: 1, datetime.date.min, fp.cached(lambda: 1)()])\n"
        "print({'numpy', 'torch', 'regex', 'transformers', 'datasets', 'fsspec'} & set(sys.modules))"
    )
    assert python("-c", code).stdout.strip() == "set()"
