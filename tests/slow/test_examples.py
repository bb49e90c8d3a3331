import logging
import os
import shutil
import sys
import types
from pathlib import Path

import pytest

from support import ROOT, python

TEXT = "The Quick  brown fox, see <url>.\n\nIt jumps over the lazy dog again and again.\n" * 20


@pytest.fixture
def corpus(here):
    Path("corpus").mkdir()
    for name in "ab":
        Path(f"corpus/{name}.txt").write_text(TEXT + name)


def test_a_week_of_edits(corpus, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "fingerprint")
    script = Path(shutil.copy(ROOT / "examples/prepare_corpus.py", "."))

    def recomputed(**options):
        def run():
            module = types.ModuleType("prepare_corpus")
            monkeypatch.setitem(sys.modules, module.__name__, module)  # for the workers to find
            exec(compile(script.read_text(), script.absolute(), "exec"), vars(module))
            return module.prepare("corpus/*.txt", **options).to_dict()

        caplog.clear()
        cached = run()
        misses = [m.split()[1] for m in caplog.messages if m.startswith("miss ")]
        with monkeypatch.context() as uncached:
            uncached.setenv("FINGERPRINT_DISABLE", "1")
            assert cached == run()
        return misses

    def edit(old, new):
        assert old in script.read_text()
        script.write_text(script.read_text().replace(old, new))

    everything = ["read", "clean", "<lambda>", "tokenize", "pack"]
    assert recomputed() == everything
    assert recomputed() == []
    edit("def fold(text):\n", "def fold(text):\n    # Case does not matter downstream.\n")
    assert recomputed() == []
    Path("moved").mkdir()
    for name in (script, "corpus"):
        shutil.move(name, "moved")
    os.chdir("moved")
    Path("corpus/a.txt").touch()
    assert recomputed() == []
    edit("text.lower()", "text.casefold()")  # other code, but the same rows
    assert recomputed() == ["clean"]
    edit("text.casefold()", "text.replace('fox', 'cat')")
    assert recomputed() == everything[1:]
    edit("BLOCK = 16", "BLOCK = 8")
    assert recomputed() == ["pack"]
    edit(r'r"\s+"', r'r"[\s.]+"')
    assert recomputed() == everything[1:]
    Path("corpus/b.txt").write_text(TEXT + "c")
    assert recomputed() == everything
    edit('gpt2")\n', 'gpt2")\n    tokenizer.add_tokens(["<url>"])\n')
    assert recomputed() == ["tokenize", "pack"]
    assert recomputed(num_proc=2) == []


def test_both_examples_run_and_then_hit(corpus, store):
    for arguments in (
        ["prepare_corpus.py", "corpus/*.txt"],
        ["prepare_on_dask.py", "corpus/a.txt", "corpus/b.txt"],
    ):
        command = ROOT / "examples" / arguments[0], *arguments[1:]
        first = python(*command).stdout
        entries = {path: path.stat().st_ino for path in store.rglob("*.entry")}
        assert " blocks of 16 tokens" in first
        assert python(*command).stdout == first
        assert {path: path.stat().st_ino for path in store.rglob("*.entry")} == entries
    assert sum("fn-prepare" in path.parts for path in entries) == 2  # one for each file
    assert len({path.relative_to(store).parts[1] for path in entries}) == 5 + 1  # functions


def test_labelling_makes_no_needless_request():
    done = python(ROOT / "examples/label_corpus.py")
    assert done.stdout.splitlines() == [
        "First run: 52 requests, 0 needless; KeyboardInterrupt",  # 51 rows, and one retry
        "After Ctrl-C: 42 requests, 0 needless; AttributeError",  # 40 rows, and two that had failed
        "After the fix: 10 requests, 0 needless; 100 rows, 25 of them praise",
        "With a new column: 0 requests, 0 needless; 100 rows, 25 of them praise",
        "With new rows: 10 requests, 0 needless; 110 rows, 28 of them praise",
    ]
    assert "keep= refused 2 rows of label" in done.stderr
    assert "Warning" not in done.stderr
