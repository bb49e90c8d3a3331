"""What a million rows cost in disk, memory and CPU time. docs/clusters.md works from this."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROWS = 1_000_000


def size(row):
    return {"size": len(row["text"])}


def step(case):
    """In a process of its own, so that its peak memory is its own."""
    import datasets

    import fingerprint.datasets

    datasets.disable_progress_bars()
    fingerprint.datasets.map(datasets.Dataset.from_dict({"text": ["warm"]}), size, version="warm")
    rows = datasets.Dataset.from_file("rows.arrow")
    if case == "lookup":  # so that no whole result serves
        rows = datasets.concatenate_datasets([datasets.Dataset.from_dict({"text": ["new"]}), rows])
    peak, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    fingerprint.datasets.map(rows, size, shard=(999, 1000) if case == "last part" else None)
    grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) / 1024
    print(f"{case}: {time.process_time() - start:.1f} s of CPU, {grown:.0f} MiB more memory")


def main():
    import pyarrow as pa

    schema = pa.schema({"text": pa.string()})
    with tempfile.TemporaryDirectory() as folder:
        with pa.ipc.new_stream(os.path.join(folder, "rows.arrow"), schema) as writer:
            for start in range(0, ROWS, 10_000):
                writer.write(pa.table({"text": [f"row {n}" for n in range(start, start + 10_000)]}))
        store = Path(folder, "store")
        for case in ("first run", "lookup", "last part"):
            command = [sys.executable, os.path.abspath(__file__), case]
            environment = os.environ | {"FINGERPRINT_STORE": str(store)}
            subprocess.run(command, cwd=folder, env=environment, check=True)
        segments = [path for path in store.rglob("*.entry") if b'"segment": {' in path.read_bytes()]
        for name, files in ("segments", segments), ("index", list(store.rglob("*.index"))):
            each = sum(path.stat().st_size for path in files) / ROWS
            print(f"{name}: {len(files)} files, {each:.1f} bytes a row")


if __name__ == "__main__":
    step(sys.argv[1]) if sys.argv[1:] else main()
