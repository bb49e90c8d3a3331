"""Large inputs are read, stored and loaded in place."""

import sys

import pytest

from support import python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

MEASURE = """
import re, numpy as np, pyarrow as pa, pyarrow.compute, fingerprint as fp
def megabytes(field): return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024
def extra(work):
    open("/proc/self/clear_refs", "w").write("5")  # resets the peak
    before = megabytes("VmRSS")
    work()
    print(megabytes("VmHWM") - before)
a = np.arange(50_000_000)
fp.hash_object([a[:9], pa.array(["a", None])])
"""


@pytest.mark.parametrize(
    "value",
    [
        "a",
        "a.reshape(5, -1).T",
        "pa.table({'n': a})",
        "pa.table({'n': pa.chunked_array(np.split(a, 100_000))})",
        "pa.array(a, mask=a % 9 == 0)",
        "pa.FixedSizeListArray.from_arrays(a, 500, mask=pa.array(a[:100_000] % 99 == 0))",
        "pa.array(['x' * 4000, None] * 100_000)",
    ],
)
def test_hashing_400_megabytes_takes_under_64_more(value):
    assert (
        float(
            python("-c", f"{MEASURE}value = {value}\nextra(lambda: fp.hash_object(value))").stdout
        )
        < 64
    )


@pytest.mark.parametrize("value", ["a", "a.reshape(5, -1)[:, ::-1]", "a.view('M8[s]')"])
def test_a_large_result_is_not_copied(value):
    code = f"{MEASURE}f = fp.cached(ignore=['a'])(lambda: {value})\nextra(f)\nextra(f)\nassert (f() == {value}).all()"
    write, read = map(float, python("-c", code).stdout.split())
    assert write < 64
    assert 350 < read < 400 + 64
