"""A hit moves a counter, and changes a small array, as the call did."""

import pytest
from reruns import compare

from support import cases

PRELUDE = "import collections, itertools\nimport numpy as np\n"
REPEATED = {
    "a counter": """
ids = itertools.count(10, -2)
def work(n): return [next(ids) for _ in range(n)]
def state(): return next(ids)
""",
    "a vocabulary": """
ids = collections.defaultdict(itertools.count().__next__)
def work(n): return ids[n]
def state(): return ids["new"], dict(ids)
""",
    "a confusion matrix": """
matrix = np.zeros((2, 2), int)
row = matrix[1]
def work(n):
    matrix[n % 2, n // 2] += 1
    return n
def state(): return matrix.tolist(), row.tolist()
""",
    "an attribute": """
class Meter:
    def __init__(self): self.sums = np.zeros(2)
    def __call__(self, n):
        self.sums += n
        return self.sums.sum().item()
work = Meter()
def state(): return work.sums.tolist()
""",
}
NUMBERS = "<<[1, 2, 1] ~ [1, 2, 1, 3]>>"


@cases(REPEATED)
@pytest.mark.parametrize("run", ["list(map(fp.cached(work), NUMBERS))", "fp.map(work, NUMBERS)"])
def test_a_hit_repeats_the_change(program, run):
    runs = compare(f"{PRELUDE}{program}show({run.replace('NUMBERS', NUMBERS)}, state())")
    assert runs[1].misses == 0 and not any(each.warnings for each in runs)


@pytest.mark.parametrize("sides", [(0, 1), (1, 0)])
def test_a_view_is_not_taken_for_a_copy(sides):
    program = """
matrix = np.zeros((2, 2))
row = matrix[0]<<.copy() ~ >>
@fp.cached
def work():
    matrix[0, 0] += 1
    return row.tolist()
show(work(), matrix.tolist(), row.tolist())
"""
    compare(PRELUDE + program, sides)


@pytest.mark.parametrize("count", [3, 400])
@pytest.mark.parametrize("change", ["weights += STEP", "[next(ids) for _ in range(STEP)]"])
def test_what_a_consumer_changes_is_not_repeated(count, change):
    program = f"""
weights, ids = np.zeros(1), itertools.count()
for result in fp.imap(lambda n: (n + weights.item(), repr(ids)), range({count})):
    show(result)
    {change.replace("STEP", "<<1 ~ 2>>")}
show(weights.item(), next(ids))
"""
    compare(PRELUDE + program)
