"""A marimo cell's private names count without the cell's id, which moves with the cell."""

import marimo
import pytest

from support import assert_differ, version_of

CELL = """
import dataclasses
import fingerprint as fp
_scale, _other = 3, 4
@dataclasses.dataclass
class _Point:
    x: int
def _triple(n):
    return sum(_scale for _ in range(n))
"""


def run(folder, cell, above=0):
    """Runs a notebook that has `above` cells before this one, and returns its variables."""
    cells = [f"note{n} = 1" for n in range(above)] + [CELL + cell]
    bodies = ["".join(f"    {line}\n" for line in text.splitlines()) for text in cells]
    source = "".join(f"@app.cell\ndef _():\n{body}    return\n" for body in bodies)
    path = folder / f"notebook{len(list(folder.glob('notebook*')))}.py"
    path.write_text(source)
    app = marimo.App()
    exec(compile(source, str(path), "exec"), {"__name__": "notebook", "app": app})
    return app.run()[1]


def key(folder, function, above=0):
    return run(folder, f"{function}\nkey = fp.hash_object(f)", above)["key"]


@pytest.mark.parametrize(
    "function",
    [
        "def f(n): return _triple(n) + _scale",
        "def f(n): return _Point(n).x",
        "def _f(n): return n and _f(n - 1)\nf = _f",
        "f = fp.cached(version=1)(lambda n: _triple(n))",
        "@fp.cached(version=1)\ndef f(n): return _triple(n)",
    ],
)
def test_a_cell_above_changes_no_key(tmp_path, function):
    assert key(tmp_path, function) == key(tmp_path, function, above=1)


@pytest.mark.parametrize(
    "function",
    [
        "_n = <<1 ~ 2>>\ndef f(): return _n",
        "def f(): return <<_scale - _other ~ _other - _scale>>",
        "def f(row): return row.<<_cell_size_x ~ _cell_type_x>>",
        "def _g(): return <<1 ~ 2>>\ndef f(): return _g()",
        "_n = <<1 ~ 2>>\n@fp.cached(version=1)\ndef f(): return _n",
    ],
)
def test_an_edit_in_the_cell_changes_the_key(tmp_path, function):
    assert key(tmp_path, version_of(function, 0)) != key(tmp_path, version_of(function, 1))


@pytest.mark.parametrize("named", ["_triple", "_Point", "type(_Point(1))"])
def test_the_id_counts_for_code_that_reads_the_name(tmp_path, named):
    function = f"def f(): return {named}.__name__"
    assert key(tmp_path, function) != key(tmp_path, function, above=1)


def test_a_hit_gives_and_changes_the_objects_of_the_moved_cell(tmp_path, capfd):
    cell = """
_last = {}
@fp.cached
def f(n):
    print("<ran>")
    _last["n"] = n
    return _Point(_triple(n))
right = f(2) == _Point(6) and _last == {"n": 2}
"""
    assert run(tmp_path, cell)["right"]
    assert run(tmp_path, cell, above=1)["right"]
    assert capfd.readouterr().out.count("<ran>") == 1


def test_such_a_name_counts_in_full_outside_marimo():
    assert_differ(
        "<<_cell_size_x ~ _cell_type_x>> = 1\nobj = lambda: <<_cell_size_x ~ _cell_type_x>>"
    )
