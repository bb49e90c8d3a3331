"""Steps and lists on a real Ray cluster with two workers. One program runs every case."""

import json
import tempfile
from pathlib import Path

import pytest

from support import python, write

pytest.importorskip("ray")

PROGRAM = """
import collections, json, os, signal, sys, time, warnings
import ray
from datasets import Dataset
import fingerprint as fp, fingerprint.datasets, fingerprint.ray
from notes import Model, note, noted

def lists():
    model = Model(3)
    def scale(n):
        note("lists", n)
        time.sleep(0.02)
        return model(n)
    with fingerprint.ray.Executor(num_gpus=1) as gpus:
        both = list(gpus.map(meet, "ab"))
        first = fp.map(scale, range(100), executor=gpus)
        loads = noted("loads")
        second = list(fp.imap(scale, range(110), executor=gpus))
    return {
        "right": [first, second] == [[3 * n for n in range(size)] for size in (100, 110)],
        "rows": sorted(n for _, n in noted("lists")),
        "workers": sorted({pid for pid, _ in noted("lists")}),
        "started": sorted(pid for pid, _ in both),
        "gpus": sorted(gpu for _, gpu in both),
        "loads": sorted(pid for pid, _ in loads),
    }

def meet(name):
    note("meeting", name)
    while len(noted("meeting")) < 2:
        time.sleep(0.01)
    return os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"]

def killed(pool):
    def label(row):
        note("killed", row["n"])
        if row["n"] == 40 and noted("killed", 40) == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.02)
        return {"label": -row["n"]}
    rows = fp.datasets.map(Dataset.from_dict({"n": range(80)}), label, executor=pool)
    runs = noted("killed")
    victim = next(pid for pid, n in runs if n == 40)
    own = [n for pid, n in runs if pid == victim]
    counts = collections.Counter(n for _, n in runs)
    return {
        "right": rows["label"][:] == [-n for n in range(80)],
        "twice": sorted(n for n in counts if counts[n] > 1),
        "victims": own,
        "at home": os.getpid() in dict(runs),
    }

def failed(pool):
    def ask(n):
        if n == 30 and not noted("mended"):
            raise ConnectionError("refused")
        time.sleep(0.02)
        note("failed", n)
        return -n
    try:
        fp.map(ask, range(200), executor=pool)
    except ConnectionError as error:
        kind, before = type(error).__name__, len(noted("failed"))
    note("mended", 0)
    right = fp.map(ask, range(200), executor=pool) == [-n for n in range(200)]
    return {"right": right, "error": kind, "before": before, "runs": len(noted("failed"))}

def plain(pool):
    errors = [pool.submit(*call).exception() for call in [(int, "x"), (os._exit, 1)]]
    found = {"errors": [type(error).__name__ for error in errors]}
    found["result"] = pool.submit(int, "11", base=2).result()
    with fingerprint.ray.Executor(resources={"absent": 1}) as nowhere:
        found["cancelled"] = nowhere.submit(int).cancel()
    pool.shutdown()
    try:
        pool.submit(int)
    except RuntimeError as error:
        return found | {"closed": str(error)}

warnings.simplefilter("error", fp.CacheWarning)
ray.init(
    address="local", num_cpus=2, num_gpus=2, resources={"TPU": 0}, include_dashboard=False,
    object_store_memory=100 << 20, _node_ip_address="127.0.0.1", _temp_dir=sys.argv[1],
)
try:
    found = {"lists": lists()}
    with fingerprint.ray.Executor() as pool:
        found |= {case.__name__: case(pool) for case in (killed, failed, plain)}
finally:
    ray.shutdown()
with open("found.json", "w") as file:
    json.dump(found, file)
## notes.py
import json, os
from fingerprint.inputs import unwatched

class Notes:
    '''What happened in which process. It is no part of a key, and no input.'''
    def __fingerprint__(self):
        return "notes"

    def note(self, topic, value):
        with unwatched(), open(topic, "a") as file:
            file.write(json.dumps([os.getpid(), value]) + "\\n")

    def noted(self, topic, value=None):
        with unwatched(), open(topic, "a+") as file:
            file.seek(0)
            lines = list(map(json.loads, file))
        return lines if value is None else sum(own == value for _, own in lines)

note, noted = Notes().note, Notes().noted

class Model:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, n):
        return n * self.factor

    def __setstate__(self, state):
        note("loads", 0)
        vars(self).update(state)
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ray")
    write(PROGRAM, folder)
    # Without this file Ray asks for cloud metadata, even if it sends no statistics.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    offline = {
        "HOME": folder,
        "RAY_USAGE_STATS_ENABLED": 0,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0,  # or it finds its address by way of a public one
    }
    # The paths of Ray's sockets must be short.
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as short:
        patch.chdir(folder)
        python("main.py", short, FINGERPRINT_STORE=folder / "store", **offline)
        return json.loads(Path("found.json").read_text())


def test_only_the_missing_items_are_computed(found):
    assert found["lists"]["right"]
    assert found["lists"]["rows"] == list(range(110))


def test_each_worker_keeps_its_gpu_and_loads_the_model_once(found):
    lists = found["lists"]
    assert lists["gpus"] == ["0", "1"]
    assert lists["loads"] == lists["workers"] == lists["started"]


def test_a_killed_worker_loses_only_its_task(found):
    killed = found["killed"]
    assert (killed["right"], killed["at home"]) == (True, False)
    assert killed["twice"] == list(range(killed["twice"][0], 41))
    assert killed["twice"] == killed["victims"][-len(killed["twice"]) :]


def test_tasks_that_were_running_when_another_failed_are_kept(found):
    failed = found["failed"]
    assert 30 <= failed.pop("before") < 199
    assert failed == {"right": True, "error": "ConnectionError", "runs": 200}


def test_it_is_an_ordinary_executor(found):
    assert found["plain"] == {
        "errors": ["ValueError", "ActorDiedError"],
        "result": 3,
        "cancelled": True,
        "closed": "cannot schedule new futures after shutdown",
    }


def test_bad_options_are_refused_at_once():
    from fingerprint.ray import Executor

    with pytest.raises(ValueError, match="num_gpu"):
        Executor(num_gpu=1)
    with pytest.raises(ValueError, match="max_workers="):
        Executor(max_workers=0)
