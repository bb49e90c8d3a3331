"""`fingerprint run torchrun` reaches every rank, and the ranks share the work."""

import sys

import pytest

from support import cli, write

pytest.importorskip("torch")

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
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    # The ranks meet through a file, since torch's TCP store would listen on every interface.
    meeting = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--rdzv-endpoint=meeting"]
    command = [*torchrun, *meeting, "--local-addr=127.0.0.1", "main.py"]
    done = cli("run", *command, TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1)
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.splitlines()) == ["0 [1, 4, 9]", "1 [1, 4, 9]"]
    assert (here / "calls.log").read_text() == "xxx"
    assert "fingerprint: 1 hit, 1 miss;" in done.stderr
