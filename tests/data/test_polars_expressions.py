"""A function inside a polars expression counts as it does anywhere else."""

import pickle

import pytest

import fingerprint as fp
from support import edit_tests, python, write

pl = pytest.importorskip("polars")

PRELUDE = """
import polars as pl
each = lambda function: pl.col("t").map_elements(function, return_dtype=pl.String)
"""
SAME = {
    "moved": "<<~ pass\npass>>\nobj = each(lambda text: text.lower())",
    "comment in a module": "from text import clean\nobj = each(clean)\n## text.py\n<<~ # note>>\ndef clean(s): return s",
}
DIFFER = {
    "module's function": "from text import clean\nobj = each(clean)\n## text.py\ndef clean(s): return s.<<lower ~ upper>>()",
    "lambda's helper": "import text\nobj = each(lambda s: text.clean(s))\n## text.py\nclean = str.<<lower ~ upper>>",
    "nested batch function": "from text import f\nobj = pl.col('t').map_batches(f).sum().over('g') + 1\n## text.py\ndef f(s): return s * <<1 ~ 2>>",
    "beside the function": "obj = each(str.lower).alias('<<a ~ b>>')",
    "infinity beside it": "obj = each(str.lower).fill_null(float('<<inf ~ -inf>>'))",
    "result type": "obj = pl.col('t').map_elements(len, return_dtype=pl.<<Int8 ~ Int64>>)",
    "no function": "obj = pl.col('t') + <<1 ~ 2>>",
}
test_same, test_differ, test_processes = edit_tests(SAME, DIFFER, PRELUDE)


def test_a_pickle_in_the_data_is_not_loaded(capsys):
    class Loud:
        def __reduce__(self):
            return print, ("loaded",)

    fp.hash_object(pl.col("t").map_batches(len) == pl.lit(pickle.dumps(Loud())))
    assert capsys.readouterr().out == ""


def test_hashing_leaves_a_scripts_class_alone(here):
    write("""
        import polars as pl, fingerprint as fp
        class Scale:
            def __call__(self, column):
                return column * 2
        method = Scale.__call__
        fp.hash_object(pl.col("t").map_batches(Scale()))
        assert Scale.__call__ is method
    """)
    python("main.py")
