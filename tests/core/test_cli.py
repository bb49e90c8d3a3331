import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

import fingerprint as fp
from fingerprint.testing import assert_stable
from support import cli, python, write

PROJECT = """
import os, helper
print("noise"); os.write(1, b"more noise")
def step(text): return helper.clean(text)[:<<5 ~ 5>>]
def make(): return [1, 2]
rows = (n for n in range(3))
if __name__ == "__main__": raise SystemExit("the main block ran")
## helper.py
SIDE = <<1 ~ 2>>
def clean(text): return text, SIDE
## unstable.py
import time
WORDS, STARTED = list(set("abcdefghij")), time.time()
def step(): return WORDS, STARTED
"""


@pytest.fixture(autouse=True)
def project(here):
    write(PROJECT)


def test_hash_prints_a_line_for_each_target():
    done = cli("hash", "main.py:step", "main:step", "main.py:make()", "helper.py")
    keys, names = zip(*(line.split("  ") for line in done.stdout.splitlines()), strict=True)
    assert names == ("main.py:step", "main:step", "main.py:make()", "helper.py")
    assert keys[1:] == (keys[0], fp.hash_object([1, 2]), fp.hash_object(fp.File("helper.py")))
    assert done.returncode == 0


def test_two_projects_do_not_share_a_helper():
    write(PROJECT, "other", side=1)
    first, second = json.loads(cli("hash", "--json", "main.py:step", "other/main.py:step").stdout)
    assert first["key"] != second["key"]


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("missing.py:step", "no such file"),
        ("missing:step", "No module named"),
        ("helper.py:missing", "no attribute 'missing'"),
        ("helper.py:", "expected script.py:name"),
        ("helper.py:SIDE()", "not callable"),
        ("nothing/*.txt", "no file matches"),
        ("tokenizer:", "expected a tokenizer"),
        ("bad\x1b[0m\tname", "bad\\x1b[0m\\tname"),
    ],
)
def test_a_bad_target_gets_one_line(target, cause):
    done = cli("hash", target)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr


def test_an_unreadable_target_does_not_stop_the_others():
    done = cli("hash", "main.py:rows", "helper.py")
    assert (done.returncode, done.stdout.split()[1]) == (2, "helper.py")
    assert "cannot hash rows (generator)" in done.stderr


def test_diff_of_a_snapshot_and_a_target():
    assert cli("snapshot", "main.py:step", "-o", "monday.json").returncode == 0
    assert cli("diff", "monday.json", "main.py:step").returncode == 0
    write(PROJECT, side=1)
    done = cli("diff", "monday.json", "main.py:step")
    assert (done.returncode, done.stdout.splitlines()[1]) == (
        1,
        "  step → helper.clean → SIDE   1 → 2",
    )
    assert json.loads(cli("diff", "--json", "monday.json", "main.py:step").stdout)["changes"] == [
        {
            "path": "step → helper.clean → SIDE",
            "kind": "value",
            "message": "1 → 2",
            "old": "1",
            "new": "2",
        }
    ]


@pytest.mark.parametrize("name", ["missing.json", "other.json", "helper.py"])
def test_diff_refuses_what_is_no_snapshot(name):
    Path("other.json").write_text("{}")
    done = cli("diff", name, "helper.py:clean")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert name in done.stderr


def test_diff_of_files_by_content():
    Path("a.json").write_text("{}")
    assert cli("diff", "file:a.json", "helper.py").returncode == 1


def test_a_snapshot_never_overwrites_its_target():
    assert cli("snapshot", "helper.py:clean", "-o", "helper.py").returncode == 2
    assert "SIDE" in Path("helper.py").read_text()


def test_colour_only_on_a_terminal():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "fingerprint", "diff", "helper.py", "main.py"]
    subprocess.run(command, stdout=theirs, env=os.environ | {"NO_COLOR": ""})
    assert b"\x1b[" in os.read(ours, 4096)
    assert "\x1b" not in cli(*command[3:]).stdout


def test_check_names_what_is_unstable():
    assert cli("check", "main.py:step", "--runs", "2").returncode == 0
    done = cli("check", "unstable.py:step", "--json")
    fixes = {change["path"]: change["fix"] for change in json.loads(done.stdout)["changes"]}
    assert done.returncode == 1
    assert "sorted()" in fixes.pop("step → WORDS")
    assert "a time" in fixes.pop("step → STARTED")
    assert not fixes
    assert cli("check", "missing.py:step").returncode == 2


def test_assert_stable():
    assert assert_stable("main.py:make()", runs=2) == fp.hash_object([1, 2])
    assert assert_stable(write, runs=2) == fp.hash_object(write)
    with pytest.raises(AssertionError, match=r"WORDS.*different order"):
        assert_stable("unstable.py:step")


@pytest.mark.parametrize(
    "command",
    [
        "hash",
        "snapshot",
        "diff",
        "check",
        "cache ls",
        "cache why",
        "cache verify",
        "cache prune",
        "cache clear",
    ],
)
def test_help_has_an_example_and_json(command):
    text = cli(*command.split(), "--help").stdout
    assert f"  fingerprint {command} " in text
    assert "--json" in text


TRAINING = """
import multiprocessing, os, fingerprint as fp
LIMIT = <<1 ~ 2>>
def clean(): return LIMIT
def split(): return 1
def in_child(): fp.hash_object(clean)
if __name__ == "__main__":
    <<~ fp.hash_object(["a key of Tuesday's alone"])>>
    fp.hash_object(split)
    fp.cache_key(split).key()
    child = multiprocessing.get_context("spawn").Process(target=in_child)
    os.chdir("..")
    child.start(); child.join()
"""


def test_two_recorded_runs_are_paired():
    for side, day in enumerate(["monday", "tuesday"]):
        write(TRAINING, side=side)
        python("main.py", FINGERPRINT_RECORD=day)
    done = cli("diff", "monday", "tuesday")
    assert done.returncode == 1
    assert "  clean → LIMIT   1 → 2\n" in done.stdout
    assert done.stdout.endswith("2 keys the same, 1 changed, 0 only in monday, 1 only in tuesday\n")
    assert cli("diff", "monday", "monday").returncode == 0
    assert cli("diff", "tuesday", "main.py:clean").returncode == 0


def test_calls_are_paired_by_their_arguments():
    for side, day in enumerate(["monday", "tuesday"]):
        write(
            "import fingerprint as fp\nN = <<1 ~ 2>>\nf = fp.cache_key(lambda x: x * N)\nfor x in range(60)<<~ [::-1]>>: f.key(x)",
            side=side,
        )
        python("main.py", FINGERPRINT_RECORD=day)
    found = json.loads(cli("diff", "monday", "tuesday", "--json").stdout)["changed"]
    assert [[change["path"] for change in each["changes"]] for each in found] == [
        ["<lambda> → N"]
    ] * 60


def test_a_hot_loop_is_bounded():
    python(
        "-c",
        "import fingerprint as fp\nfor n in range(5000): fp.hash_object(n)\nfp.hash_object('last')",
        FINGERPRINT_RECORD="run",
    )
    found = json.loads(cli("diff", "run", "run", "--json").stdout)
    assert (found["unchanged"], found["incomplete"]) == (101, ["run", "run"])
