"""Steps that are interrupted, terminated and killed. Each runs in a fork of one program."""

import json
import subprocess
import sys

import pytest

from support import write

PROGRAM = """
import concurrent.futures as futures, ctypes, json, multiprocessing, os, signal, sys, tempfile, time
import traceback
from datasets import Dataset
import fingerprint as fp, fingerprint.datasets
from fingerprint.rows import executors

ROWS = 200

def label(row, trouble):
    try:
        if trouble == "stuck" and row["n"] == 20:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            os.write(1, b"!")
            ctypes.PyDLL(None).sleep(600)
        time.sleep(0.05 if trouble else 0)
    except:
        if trouble == "fallback":
            return {"label": 1}
        raise
    os.write(1, b".")
    return {"label": -row["n"]}

def step(how, trouble):
    options = {"fn_kwargs": {"trouble": trouble}, "ignore": ["trouble"]}
    if how == "num_proc":
        options["num_proc"] = 2
    if how == "threads":
        executors._TASK_SECONDS = 60.0  # so that the signal finds tasks in their middle
        options["executor"] = futures.ThreadPoolExecutor(2)
    if how == "processes":
        options["executor"] = futures.ProcessPoolExecutor(2, multiprocessing.get_context("fork"))
    try:
        rows = fp.datasets.map(Dataset.from_dict({"n": range(ROWS)}), label, **options)
    finally:
        if "executor" in options:
            options["executor"].shutdown()
    return rows["label"][:] == [-n for n in range(ROWS)]

def start(*arguments):
    read, write = os.pipe()
    if not (pid := os.fork()):
        os.setsid()
        os.dup2(write, 1)
        try:
            os._exit(0 if step(*arguments) else 1)
        except BaseException as error:
            traceback.print_exc()
            os._exit(130 if type(error) is KeyboardInterrupt else 2)
    os.close(write)
    return pid, open(read, "rb", 0)

def end(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

def scenario(how, name, send, after, trouble):
    os.environ["FINGERPRINT_STORE"] = tempfile.mkdtemp(dir=".")
    pid, pipe = start(how, trouble)
    seen, is_left = b"", []
    def give_up(*_):
        is_left.append(True)
        os.killpg(pid, signal.SIGKILL)
    signal.signal(signal.SIGALRM, give_up)
    while b"!" not in seen and len(seen) < after and (more := pipe.read(1)):
        seen += more
    getattr(os, send)(pid, getattr(signal, name))
    signal.alarm(30)
    status = end(pid)
    if how == "processes" and name == "SIGTERM":  # the pool is the program's, and not the step's
        os.killpg(pid, signal.SIGKILL)
    first = (seen + pipe.read()).count(b".")  # it ends once every process has closed it
    signal.alarm(0)
    pid, pipe = start(how, "")
    twice = first + len(pipe.read()) - ROWS
    return {"status": status, "left": any(is_left), "first": first, "twice": twice, "rerun": end(pid)}

fp.datasets.map(Dataset.from_dict({"n": [0]}), lambda row: row, store="warm")
for line in sys.stdin:
    print(json.dumps(scenario(*json.loads(line))), flush=True)
"""


@pytest.fixture(scope="module")
def signalled(tmp_path_factory):
    """Sends a step a signal, and then runs it again. Returns how many rows were computed twice."""
    folder, pipe = tmp_path_factory.mktemp("signals"), subprocess.PIPE
    write(PROGRAM, folder)
    command = [sys.executable, "main.py"]
    with subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, text=True) as program:

        def run(how, name, send="kill", after=60, trouble="slow"):
            print(json.dumps([how, name, send, after, trouble]), file=program.stdin, flush=True)
            found = json.loads(program.stdout.readline())
            assert (found["left"], found["rerun"]) == (False, 0)
            if trouble != "fallback":
                assert found["status"] == {"SIGINT": 130, "SIGTERM": -15, "SIGKILL": -9}[name]
                assert 20 <= found["first"] < 200
            return found["twice"]

        yield run


# Each worker may be stopped between its dot and its return.
WORKERS = {"plain": 1, "num_proc": 2, "threads": 2, "processes": 2}


@pytest.mark.parametrize("how", WORKERS)
def test_ctrl_c_loses_no_finished_row(signalled, how):
    assert signalled(how, "SIGINT", "killpg") <= WORKERS[how]


def test_an_interrupt_need_not_reach_the_workers(signalled):
    assert signalled("num_proc", "SIGINT") <= 2


@pytest.mark.parametrize("how", WORKERS)
def test_sigterm_loses_no_finished_row(signalled, how):
    assert signalled(how, "SIGTERM") <= WORKERS[how]


@pytest.mark.parametrize("how", ["plain", "num_proc", "processes"])
def test_a_fallback_for_ctrl_c_is_not_stored(signalled, how):
    assert signalled(how, "SIGINT", "killpg", trouble="fallback") <= WORKERS[how]


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_worker_that_is_stuck_in_native_code_is_ended(signalled, name):
    assert signalled("num_proc", name, "killpg", after=200, trouble="stuck") <= 2


def test_kill_loses_about_five_seconds(signalled):
    assert signalled("plain", "SIGKILL", after=170) <= 6 / 0.05
