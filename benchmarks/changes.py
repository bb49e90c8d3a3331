"""What the next run costs after an append, a crash and a fix, beside the library's own cache."""

import tempfile

from timing import printed, row, table

ROWS, FAILS_AT = 5000, 4500
LIBRARIES = {"fingerprint": "fingerprint.datasets", "datasets": "datasets.Dataset"}
# A pipe plays the server: it has an answer for so many rows, and is no part of any key.
PROGRAM = """
import contextlib, datasets, fingerprint.datasets, os, re
datasets.disable_progress_bars()
if not os.path.exists("rows-{count}"):
    datasets.Dataset.from_dict({{"n": range({count})}}).save_to_disk("rows-{count}")
rows = datasets.load_from_disk("rows-{count}")
server, answers = os.pipe()
os.write(answers, b"." * {answers})
os.close(answers)
os.dup2(server, 0)

def label(row):
    if not os.read(0, 1):
        raise ConnectionError
    time.sleep(0.001)
    return {{"label": {label}}}

options = {{}}
with contextlib.suppress(FileNotFoundError):
    options = {{"reuse": open("advice").read()}} if {takes_advice} else {{}}
start = time.perf_counter()
try:
    {library}.map(rows, label, **options)
except (ConnectionError, ZeroDivisionError) as error:
    for key in re.findall(r'reuse="(\\w+)"', " ".join(getattr(error, "__notes__", []))):
        open("advice", "w").write(key)
print({answers} - len(os.read(0, {answers})), time.perf_counter() - start)
"""
DIVIDES = f"1 / (row['n'] - {FAILS_AT})"
USUAL = {"count": ROWS, "answers": 2 * ROWS, "label": "row['n'] % 3", "takes_advice": False}
# How the first run differs from the usual one, and how the second does.
CHANGES = {
    "1% is appended": ({}, {"count": ROWS + ROWS // 100}),
    "A crash at 90%": ({"answers": FAILS_AT}, {}),
    "A bug at 90% is fixed": (
        {"label": DIVIDES},
        {"label": f"0.0 if row['n'] == {FAILS_AT} else {DIVIDES}", "takes_advice": True},
    ),
}


def last_run(library, runs):
    """The rows that it computes, and its seconds."""
    with tempfile.TemporaryDirectory() as folder:
        for run in runs:
            figures = printed(PROGRAM.format(library=library, **USUAL | run), folder)
    return figures


def changes(options):
    table("The next run", "Rows", "Rows in datasets", "Seconds", "Seconds in datasets")
    results = {}
    for name, runs in CHANGES.items():
        ours, theirs = results[name] = [last_run(library, runs) for library in LIBRARIES.values()]
        row(name, f"{ours[0]:,.0f}", f"{theirs[0]:,.0f}", ours[1], theirs[1])
    if options.charts:
        from chart import draw_changes

        draw_changes(results, list(LIBRARIES), f"{options.charts}/changes.svg")
