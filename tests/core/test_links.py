"""The links of a chain: stored writes lead to the state, and the key, that the run led to."""

import pytest
from chains import assert_resumes, call_of, link, load

from fingerprint.report import Refusal
from fingerprint.state.unit_additions import UnitAdditions

ROWS = ["a b", "b c d", "a b", "e"]
# Each with the names of what it writes.
CHAINS = {
    "a vocabulary class": (
        """
        class Vocabulary:
            def __init__(self): self.ids, self.words = {}, []
            def add(self, word):
                if word not in self.ids:
                    self.words.append(word)
                    self.ids[word] = len(self.words) - 1
                return self.ids[word]
        state = Vocabulary()
        def work(row): return [state.add(word) for word in row.split()]
        """,
        ["state.ids", "state.words"],
    ),
    "rows seen": (
        """
        state = set()
        def work(row): return row in state or state.add(row)
        """,
        ["state"],
    ),
    "packing with a carry": (
        """
        state = []
        def work(row):
            state.extend(row)
            full = state[: len(state) // 2 * 2]
            del state[: len(full)]
            return full
        """,
        ["state"],
    ),
    "a window": (
        """
        import collections
        state = collections.deque(maxlen=2)
        def work(row): return list(state), state.append(row)
        """,
        ["state"],
    ),
    "a budget": (
        """
        state = 9
        def work(row):
            global state
            state -= len(row)
            return state > 0
        """,
        ["state"],
    ),
    "a memo in another spelling": (
        """
        state = {}
        def work(row):
            found = state.get(row)
            if found is None: found = state[row] = row.upper()
            return found
        """,
        ["state"],
    ),
    "a heap that is loaded": (
        """
        import heapq
        state = None
        def work(row):
            global state
            if state is None: state = list(range(9))
            return heapq.heappop(state)
        """,
        ["state"],
    ),
    "an object in a list": (
        """
        import types
        state = [types.SimpleNamespace(last="")]
        def work(row):
            last, state[0].last = state[0].last, row
            return last
        """,
        ["state"],
    ),
}


@pytest.mark.parametrize(("program", "names"), CHAINS.values(), ids=CHAINS)
def test_a_chain_resumes(program, names):
    def state(module):
        return getattr(module.state, "__dict__", module.state)

    assert sorted(assert_resumes(program, ROWS, state)) == names


@pytest.mark.parametrize(("program", "names"), CHAINS.values(), ids=CHAINS)
def test_code_that_can_assign_names_its_variables_before_it_runs(program, names):
    call = call_of(load(program))
    if "heap" in program:  # only a run shows that
        assert not call.writes_state
    else:
        assert call.writes_state
        assert names[-1] in call.written()


def test_code_that_changes_only_its_own_objects_cannot_assign():
    program = """
        class Parser:
            words = ["a"]
            def __init__(self): self.seen = []
            def parse(self, row): return self.seen.append(row)
        stop, calls = {"a"}, 0
        def work(row):
            global calls
            calls += 1
            kept = sorted(stop)
            kept.append(row)
            return Parser().parse(kept)
    """
    assert not call_of(load(program)).writes_state


def test_a_link_holds_neither_additions_nor_global_draws():
    program = """
        import random
        sizes = []
        def work(row): sizes.append(len(row)), random.seed(row), random.random()
    """
    assert link(load(program), ROWS)[2][0] == {}


def test_a_link_names_all_that_cannot_be_repeated():
    module = load("""
        a, b, seen = iter("abc"), iter("def"), set()
        def work(row): return next(a), next(b), seen.add(row)
    """)
    with pytest.raises(Refusal, match=r'ignore=\["[ab]", "[ab]"\]'):
        link(module, ["x"])


def test_a_count_that_turns_up_during_a_step_is_ordinary_state():
    module = load("""
        class Client:
            tokens = 0
            def ask(self, row): self.tokens += len(row)
        client = None
        def work(row):
            global client
            if client is None: client = Client()
            client.ask(row)
    """)
    with UnitAdditions(call_of(module).state, concurrent=False):
        written = [link(module, [row])[0].written() for row in ROWS[:2]]
    assert written == [["client"], ["client.tokens"]]
