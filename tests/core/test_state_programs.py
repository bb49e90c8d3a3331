"""Stateful programs, put together at random, compute the same values with the cache as without."""

import random
import textwrap

import pytest

from support import run_program

# Each part: its state, what a function does with it to get `out` from `x`, what the program may do
# to it from outside, and what the program reads of it at the end. `@` makes its names its own.
PARTS = {
    "counter": ("n@ = 0", "global n@; n@ += 1; out = x", "n@ = 7", "0"),
    "log": ("log@ = []", "log@.append(x); out = x", "log@.clear()", "0"),
    "counter that is read": ("n@ = 0", "global n@; n@ += 1; out = n@", "n@ = 7", "n@"),
    "log that is read": ("log@ = [0]", "log@.append(x); out = log@[-2]", "log@.append(9)", "log@"),
    "setting by a computed name": (
        "cfg@, n@ = {'k0': 1, 'k1': 2}, {'calls': 0}",
        "n@['calls'] += 1; out = cfg@[f'k{x % 2}']",
        "cfg@['k1'] += 1",
        "cfg@",
    ),
    "memo": (
        "m@ = {}",
        "if x not in m@: m@[x] = x * 3\nout = m@[x]",
        "m@[1] = -1",
        "0",
    ),
    "memo with a setting": (
        "m@, s@ = {}, 2",
        "out = m@.setdefault((x, s@), x * s@)",
        "s@ += 1",
        "0",
    ),
    "numbering": ("m@ = {}", "out = m@.setdefault(x, len(m@))", "m@.clear()", "m@"),
    "first seen": ("m@ = {}", "out = m@.setdefault(x % 2, x)", "m@.pop(0, None)", "m@"),
    "groups": ("m@ = {}", "m@.setdefault(x, []).append(1); out = len(m@[x])", "m@[2] = [5]", "m@"),
    "memo of lists that grow": (
        "m@ = {}",
        "if x not in m@: m@[x] = [x]\nfound = m@[x]\nfound.append(0)\nout = len(found)",
        "m@.clear()",
        "m@",
    ),
    "seen": ("s@ = set()", "out = x in s@; s@.add(x)", "s@.discard(1)", "sorted(s@)"),
    "lazy load": (
        "w@ = None\ndef get@():\n    global w@\n    if w@ is None: w@ = {0: 5, 1: 6}\n    return w@",
        "out = get@().get(x, 0)",
        "get@()[2] = 8",
        "0",
    ),
    "fit on first use": (
        "w@ = None",
        "global w@\nif w@ is None: w@ = x + 10\nout = w@",
        "w@ = None",
        "w@",
    ),
    "first time": (
        "w@ = None",
        "global w@\nout = w@ is None\nif w@ is None: w@ = 1",
        "w@ = None",
        "w@",
    ),
    "lazy generator": (
        "w@ = None",
        "global w@\nif w@ is None: w@ = random.Random(1)\nout = w@.randrange(100)",
        "w@ = None",
        "w@ and w@.random()",
    ),
    "generator": ("r@ = random.Random(0)", "out = r@.randrange(100)", "r@.seed(3)", "r@.random()"),
    "iterator": ("i@ = iter(list(range(99)))", "out = next(i@)", "next(i@)", "next(i@)"),
    "model": ("o@ = Model()", "out = o@.fit(x)", "o@.weight = 1", "o@.weight, o@.last"),
    "last value": ("v@ = None", "global v@; v@ = x; out = x", "v@ = 2", "v@"),
    "last odd value": ("v@ = 1", "global v@\nif x % 2: v@ = x\nout = x", "v@ = 3", "v@"),
    "toggle": ("t@ = [0]", "t@[0] = out = 1 - t@[0]", "t@[0] = 1", "t@"),
}
PRELUDE = """
import random
class Model:
    weight, last = 0, None
    def fit(self, x):
        self.weight += x
        self.last = x
        return self.weight
"""


def program(rng):
    """Definitions, the steps that the program may take, and its last line."""
    names = rng.sample(sorted(PARTS), 3)
    parts = [[text.replace("@", f"_{n}") for text in PARTS[name]] for n, name in enumerate(names)]
    lines = [PRELUDE]
    for n, (state, body, _, _) in enumerate(parts):
        lines += [state, f"def part{n}(x):", textwrap.indent(f"{body}\nreturn out", "    ")]
    steps = [outside for _, _, outside, _ in parts]
    for n in range(3):
        used = [f"part{m}(x)" for m in rng.sample(range(3), rng.randint(1, 2))]
        used += ["step0(x)"] if n and rng.random() < 0.3 else []
        lines += ["@fp.cached", f"def step{n}(x): return [{', '.join(used)}]"]
        steps += [f"show(step{n}({x}))" for x in range(3)]
    return "\n".join(lines), steps, f"show({', '.join(last for *_, last in parts)})"


@pytest.mark.parametrize("seed", range(60))
def test_cached_and_uncached_runs_agree(seed):
    rng = random.Random(seed)
    definitions, steps, last = program(rng)
    first = rng.choices(steps, k=8)
    reordered = rng.sample(first, len(first))
    partly_new = [step if rng.random() < 0.6 else rng.choice(steps) for step in first]
    for taken in (first, first, reordered, partly_new):
        text = "\n".join([definitions, *taken, last])
        assert run_program(text).printed == run_program(text, cached=False).printed, text
