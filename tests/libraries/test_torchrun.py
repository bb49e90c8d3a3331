"""`fingerprint run torchrun` reaches every rank, and the ranks share the work."""

import socket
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
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    address = ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}"]
    done = cli("run", *torchrun, *address, "main.py")
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.splitlines()) == ["0 [1, 4, 9]", "1 [1, 4, 9]"]
    assert (here / "calls.log").read_text() == "xxx"
    assert "fingerprint: 1 hit, 1 miss;" in done.stderr
