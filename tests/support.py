"""Runs small programs, in this process or in fresh ones.

A program is as in `edits`, and binds `obj`. `reruns` compares its cached and uncached runs.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import types
from pathlib import Path

from reruns import assert_as_uncached as assert_as_uncached
from reruns import run_program as run_program

import fingerprint as fp
from edits import cases, forget_modules, write
from edits import version_of as version_of

TESTS = Path(__file__).parent
ROOT = TESTS.parent
FROZEN = TESTS / "frozen"


@contextlib.contextmanager
def running(program, side=0):
    """Yields the program's `obj`, while its modules can still be imported."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write(program, folder, side)
        module = sys.modules["program"] = types.ModuleType("program")
        module.__file__ = os.path.join(folder, "main.py")
        sys.path.insert(0, folder)
        try:
            exec(compile(Path("main.py").read_bytes(), module.__file__, "exec"), vars(module))
            yield module.obj
        finally:
            sys.path.remove(folder)
            forget_modules(folder)


def key(program, side=0):
    with running(program, side) as obj:
        return fp.hash_object(obj)


def difference(program):
    snapshots = []
    for side in (0, 1):
        with running(program, side) as obj:
            snapshots.append(fp.snapshot(obj))
    return fp.diff(*snapshots)


def assert_same(program):
    found = difference(program)
    assert not found, found


def assert_differ(program):
    assert key(program, 0) == key(program, 0), "the key moves without an edit"
    assert key(program, 0) != key(program, 1)


def python(*arguments, check=True, input=None, **environment):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        input=input,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def start(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def cli(*arguments, **environment):
    return python("-m", "fingerprint", *arguments, check=False, **environment)


def assert_stable_across_processes(programs):
    """Each program has one key here and in fresh interpreters with other hash seeds."""
    code = (
        f"import sys, json; sys.path.insert(0, {str(TESTS)!r}); import support\n"
        "print(json.dumps({name: support.key(text) for name, text in json.load(sys.stdin).items()}))"
    )
    here = {name: key(program) for name, program in programs.items()}
    for seed in (1, 2):
        done = python("-c", code, input=json.dumps(programs), PYTHONHASHSEED=seed)
        assert json.loads(done.stdout.splitlines()[-1]) == here


def edit_tests(same, differ, prelude=""):
    """Three tests: edits that keep the key, edits that change it, and keys across processes."""

    @cases(same)
    def test_same(program):
        assert_same(prelude + program)

    @cases(differ)
    def test_differ(program):
        assert_differ(prelude + program)

    def test_processes():
        programs = {name: prelude + text for name, text in (same | differ).items()}
        assert_stable_across_processes(programs)

    return test_same, test_differ, test_processes


class Tally:
    """Counts calls, across processes too, without being part of any key."""

    def __init__(self, path):
        self.path = str(path)

    def __call__(self):
        with open(self.path, "a") as file:
            file.write("x")

    @property
    def count(self):
        return os.path.getsize(self.path) if os.path.exists(self.path) else 0

    def __fingerprint__(self):
        return "tally"


def spy(monkeypatch, owner, name):
    """A list that gets the arguments of each call of a function, which goes on working."""
    calls, original = [], getattr(owner, name)

    def noting(*args):
        calls.append(args)
        return original(*args)

    monkeypatch.setattr(owner, name, noting)
    return calls
