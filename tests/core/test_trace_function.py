"""Python 3.11 raises if two threads set their trace functions at once."""

from pathlib import Path

from support import python

PROGRAM = """
import sys, time
from concurrent.futures import ThreadPoolExecutor
import fingerprint as fp
sys.addaudithook(lambda event, _: event == "sys.settrace" and time.sleep(0.02))
total = 0
@fp.cached
def add(n):
    global total
    total += n
with ThreadPoolExecutor(4) as pool:
    list(pool.map(add, range(20)))
print(total)
"""


def test_threads_take_turns_to_begin_and_end_tracing(here):
    Path("main.py").write_text(PROGRAM)
    assert [python("main.py").stdout for _ in range(2)] == ["190\n"] * 2
