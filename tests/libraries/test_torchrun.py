"""The ranks of `torchrun` share the work, under `fingerprint run` or with `shard=`."""

import sys

import pytest

from support import cli, python, write

pytest.importorskip("torch")

TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
# The ranks meet through a file, since torch's TCP store would listen on every interface.
TORCHRUN += ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--rdzv-endpoint=meeting"]

TRAIN = """
import os, datasets

def square(row):
    with open("calls.log", "a") as log:
        log.write("x")
    return {"square": row["n"] ** 2}

rows = datasets.Dataset.from_dict({"n": [1, 2, 3]}).map(square)
os.write(1, f"{os.environ['RANK']} {rows[:]['square']}\\n".encode())
"""


def test_two_ranks_compute_each_row_once(here):
    write(TRAIN)
    done = cli("run", sys.executable, *TORCHRUN, "main.py", TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1)
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.splitlines()) == ["0 [1, 4, 9]", "1 [1, 4, 9]"]
    assert (here / "calls.log").read_text() == "xxx"
    assert "fingerprint: 1 hit, 1 miss;" in done.stderr


PARTS = """
import os, datasets, fingerprint as fp, fingerprint.datasets

def square(row):
    with open("calls.log", "a") as log:
        log.write("x")
    return {"square": row["n"] ** 2}

rank, size = int(os.getenv("RANK", 0)), int(os.getenv("WORLD_SIZE", 0))
shard = (rank, size) if size else None
rows = datasets.Dataset.from_dict({"n": [1, 2, 3, 1, 2]})
step = fp.datasets.map(rows, square, shard=shard)[:]["square"]
assert step == [row["square"] for row in fp.map(square, list(rows), shard=shard)]
os.write(1, f"{rank} {step}\\n".encode())
"""


def test_each_rank_computes_its_part_and_the_whole_is_then_stored(here):
    write(PARTS)
    done = python(*TORCHRUN, "main.py", TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1)
    assert sorted(done.stdout.splitlines()) == ["0 [1, 4, 9]", "1 [1, 4]"]
    assert python("main.py").stdout == "0 [1, 4, 9, 1, 4]\n"
    assert (here / "calls.log").read_text() == "x" * 10
