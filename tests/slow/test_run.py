"""`fingerprint run` is transparent to its command. What it caches is tested with the pipelines."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import pytest

from fingerprint.cli.summary import summary
from support import cli, python, write

RUN = [sys.executable, "-m", "fingerprint", "run"]
QUIET = "fingerprint: no step went through the cache\n"


def run(*arguments, **environment):
    return cli("run", sys.executable, *arguments, **environment)


def test_arguments_streams_and_the_exit_status_pass_through():
    code = (
        "import os, sys; sys.stdout.buffer.write(sys.stdin.buffer.read())\n"
        "os.write(int(sys.argv[1]), b'extra'); print(sys.argv[2:], file=sys.stderr); sys.exit(7)"
    )
    arguments = ["--help", "-h", "--", "two words", "", "$HOME *"]
    read, extra = os.pipe()
    with open(read, "rb") as pipe:
        command = [*RUN, sys.executable, "-c", code, str(extra), *arguments]
        done = subprocess.run(command, input=b"\xff\r\n", capture_output=True, pass_fds=[extra])
        os.close(extra)
        assert pipe.read() == b"extra"
    assert (done.returncode, done.stdout) == (7, b"\xff\r\n")
    assert done.stderr.decode() == f"{arguments}\n{QUIET}"


def test_a_command_that_cannot_start_gets_one_line_and_a_shells_status(here):
    (here / "notes.txt").touch()
    for command, status in {"no-such-command": 127, "./notes.txt": 126}.items():
        done = cli("run", command)
        assert (done.returncode, done.stderr.count("\n")) == (status, 1)
        assert done.stderr.startswith(f"fingerprint: {command}: ")


@pytest.mark.parametrize("own", ["", "import sys; sys.mark = __name__", "1 / 0"])
def test_a_child_starts_as_it_would_have_with_its_own_sitecustomize(here, own):
    if own:
        write(own, "site", first="sitecustomize.py")
    code = (
        "import sys; own = sys.modules.get('sitecustomize')\n"
        "print(sys.path, own, vars(sys).get('mark'), {'datasets', 'fingerprint'} & set(sys.modules))"
    )
    path = os.pathsep.join(filter(None, [str(here / "site"), os.environ.get("PYTHONPATH")]))
    plain = python("-c", code, PYTHONPATH=path)
    # With -S, the command's own Python does not run the sitecustomize too.
    command = ["-S", "-c", f"import sys; sys.path = {sys.path}; import fingerprint.__main__"]
    under = python(*command, "run", sys.executable, "-c", code, PYTHONPATH=path)
    assert (under.stdout, under.stderr) == (plain.stdout, plain.stderr + QUIET)


def test_a_projects_own_datasets_folder_is_left_alone(here):
    write(
        """
        import sys, datasets
        print(datasets.NAME, type(datasets.__loader__).__name__, "fingerprint" in sys.modules)
        ## datasets/__init__.py
        NAME = "ours"
        """
    )
    done = run("main.py")
    assert (done.stdout, done.stderr) == ("ours SourceFileLoader False\n", QUIET)


OLD_DATASETS = """
    import datasets
    print(datasets.__version__)
    ## datasets/__init__.py
    __version__ = "2.14.7"
    from . import arrow_dataset
    ## datasets/arrow_dataset.py
"""


def test_a_child_with_an_old_datasets_runs_and_is_named(here):
    write(OLD_DATASETS)
    done = run("main.py")
    assert (done.returncode, done.stdout) == (0, "2.14.7\n")
    assert "without the cache: fingerprint needs datasets 2.21 or later, and 2.14.7" in done.stderr
    asked = python("-c", "import fingerprint.datasets", check=False)
    assert "ImportError: fingerprint needs datasets 2.21 or later" in asked.stderr


@pytest.mark.parametrize("namesake", [False, True])
def test_a_child_without_this_package_runs_and_is_named(here, namesake):
    write(OLD_DATASETS, "project")
    if namesake:
        write("print('imported')", "project", first="fingerprint.py")
    python("-m", "venv", "--without-pip", "bare")
    # The first entry is the start-up folder. The others might lead to this package.
    done = cli("run", "sh", "-c", "PYTHONPATH=${PYTHONPATH%%:*} bare/bin/python project/main.py")
    assert (done.returncode, done.stdout) == (0, "2.14.7\n")
    assert "bare/bin/python ran without the cache: it needs dataset-fingerprint" in done.stderr


@contextlib.contextmanager
def launched(code):
    """The command in a process group of its own, once it has printed its first line."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([*RUN, sys.executable, "-uc", code], text=True, **options) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


COUNT_SIGNALS = """
import signal, time
seen = []
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
    signal.signal(number, lambda number, frame: (seen.append(number), print(number)))
print("ready")
while signal.SIGTERM not in seen:
    time.sleep(0.01)
raise SystemExit(3)
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_once_whether_sent_to_us_or_to_the_group(send):
    with launched(COUNT_SIGNALS) as process:
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGTERM):
            time.sleep(0.1)  # for a second copy of the last one to show
            send(process.pid, number)
            assert int(process.stdout.readline()) == number
        assert (*process.communicate(timeout=60), process.returncode) == ("", QUIET, 3)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_we_die_of_the_signal_that_ended_the_command(number):
    done = run("-c", f"import os; os.kill(os.getpid(), {int(number)})")
    assert done.returncode == -number
    assert done.stderr.endswith(QUIET)


def test_the_command_does_not_outlive_us(here, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(here))  # where the journal is left
    with launched("import time; print('ready'); time.sleep(600)") as process:
        time.sleep(0.5)
        process.kill()
        assert process.communicate(timeout=60) == ("", "")  # nobody holds the pipes now


def test_the_summary_adds_up_processes_and_keeps_names_as_text():
    notes = [
        {"event": "hit", "name": "tokenize", "saved": 100.0},
        {"event": "hit", "name": "tokenize", "saved": 80.0},
        {"event": "miss", "name": "keep", "saved": 1.5, "causes": ["LIMIT: 3 → 4"]},
        {"event": "miss", "name": "keep", "saved": 0.0, "causes": ["LIMIT: 3 → 4"]},
        {"event": "uncached", "name": "look\x1b", "causes": ["db:\nunreadable"]},
    ]
    lines = [*(json.dumps(note).encode() for note in notes), b'{"event": "hi']
    assert summary(lines).splitlines() == [
        "fingerprint: 2 hits, 2 misses, 1 uncached; 3 min saved",
        "  tokenize  2 hits; 3 min saved",
        "  keep      2 misses; 1.5 s saved",
        "      LIMIT: 3 → 4",
        "  look\\x1b     1 uncached",
        "      db:\\nunreadable",
    ]
