"""The commands that hash and compare: hash, snapshot, diff and check."""

from __future__ import annotations

import os
import sys

import click

from .. import stability, targets
from ..explain.diff import diff as compare
from ..explain.recording import Recording, Sighting, compare_runs, is_recording, load_recording
from ..explain.snapshot import Snapshot, from_graph
from ..explain.text import short_key
from ..hashing import kinds
from ..hashing.errors import UnhashableError
from ..hashing.graph import Graph, build
from .output import (
    DIFFERENT,
    SAME,
    TROUBLE,
    complain,
    count,
    json_option,
    print_diff,
    print_json,
    print_line,
)

_TARGETS = """\b
A TARGET is one of:
  tokenizer:NAME_OR_FOLDER   a Hugging Face tokenizer
  pkg.module:name            an object in a module
  script.py:name             an object in a script; name() calls a factory
  data/*.jsonl               a file, folder or glob, by content
"""
_MOST_DIFFS = 20


def _graph(target: str) -> Graph:
    with targets.isolated():
        return build(targets.load(target), name=targets.label(target))


@click.command("hash", epilog=_TARGETS)
@click.argument("names", metavar="TARGET...", nargs=-1, required=True)
@json_option
def hash_(names: tuple[str, ...], as_json: bool) -> None:
    """Print the key of each target.

    \b
    Example:
      fingerprint hash tokenizer:openai-community/gpt2 prep.py:clean
    """
    found = []
    for target in names:
        try:
            found.append({"target": target, "key": _graph(target).key})
        except (targets.TargetError, UnhashableError) as error:
            complain(error)
        else:
            if not as_json:
                print_line(f"{found[-1]['key']}  {target}")
    if as_json:
        print_json(found)
    sys.exit(SAME if len(found) == len(names) else TROUBLE)


@click.command(epilog=_TARGETS)
@click.argument("target")
@click.option("-o", "--output", required=True, metavar="FILE", help="Where to save it.")
@click.option("--values", is_flag=True, help="Save strings and code too. They may hold secrets.")
@json_option
def snapshot(target: str, output: str, values: bool, as_json: bool) -> None:
    """Save what makes up a target's key, to compare later.

    \b
    Example:
      fingerprint snapshot prep.py:step -o monday.json
    """
    same = os.path.exists(output) and os.path.exists(target) and os.path.samefile(target, output)
    if same or output.endswith(".py") or output == "-":
        raise ValueError(f"{output}: not a place for a snapshot; name a file such as monday.json")
    saved = from_graph(_graph(target))
    saved.save(output, values=values)
    if as_json:
        print_json({"target": target, "key": saved.key, "file": output})
    else:
        print_line(f"{saved.key}  {target}")


@click.command(epilog=_TARGETS)
@click.argument("old", metavar="A")
@click.argument("new", metavar="B")
@json_option
def diff(old: str, new: str, as_json: bool) -> None:
    """Say why two keys differ. Each side is a snapshot, a recording or a target.

    A file named *.json is read as a snapshot. To compare such a file by content, write
    file:data.json.

    \b
    Examples:
      fingerprint diff monday.json prep.py:step
      FINGERPRINT_RECORD=monday python train.py
      FINGERPRINT_RECORD=tuesday python train.py
      fingerprint diff monday tuesday
    """
    first, second = _side(old), _side(new)
    if isinstance(first, Recording) or isinstance(second, Recording):
        sys.exit(_diff_runs(first, second, (old, new), as_json))
    of_files = [side._nodes[0].kind in (kinds.FILE, kinds.FOLDER) for side in (first, second)]
    for side, other, is_file in ((old, new, of_files[0]), (new, old, of_files[1])):
        if is_file and not all(of_files) and os.path.exists(side) and not _is_snapshot(side):
            raise ValueError(f"{side}: not a snapshot or a recording to compare with {other}")
    result = compare(first, second)
    if as_json:
        print_json(result.to_dict())
    else:
        print_diff(result)
    sys.exit(DIFFERENT if result else SAME)


def _side(name: str) -> Snapshot | Recording:
    if is_recording(name):
        return load_recording(name)
    if _is_snapshot(name):
        return Snapshot.load(name)
    return from_graph(_graph(name if os.path.exists(name) else name.removeprefix("file:")))


def _is_snapshot(name: str) -> bool:
    if name.lower().endswith(".json") and not name.startswith(("file:", "tokenizer:")):
        return os.path.exists(name) or "*" not in name
    if not os.path.isfile(name):
        return False
    with open(name, "rb") as file:
        return b'"fingerprint-snapshot"' in file.read(200).replace(b"\0", b"")


def _diff_runs(
    first: Snapshot | Recording, second: Snapshot | Recording, names: tuple[str, str], as_json: bool
) -> int:
    old, new = (
        s if isinstance(s, Recording) else Recording([Sighting("", s)]) for s in (first, second)
    )
    same, moved, only_old, only_new = compare_runs(old, new)
    if (same or moved) and (isinstance(first, Snapshot) or isinstance(second, Snapshot)):
        only_old = only_new = []  # one key was asked about, not the whole run
    partial = [name for name, run in zip(names, (old, new), strict=True) if not run.complete]
    different = bool(moved or only_old or only_new)
    if as_json:
        print_json(
            {
                "same": not different,
                "unchanged": same,
                "changed": [result.to_dict() for result in moved],
                "only_old": [{"name": s.name, "key": s.key} for s in only_old],
                "only_new": [{"name": s.name, "key": s.key} for s in only_new],
                "incomplete": partial,
            }
        )
        return DIFFERENT if different else SAME
    causes = {result.changes: result for result in reversed(moved)}
    shown = list(reversed(causes.values()))[:_MOST_DIFFS]
    for result in shown:
        print_diff(result)
    if len(moved) > len(shown):
        print_line(f"… and {count(len(moved) - len(shown), 'more key')} that changed")
    for name, extra in zip(names, (only_old, only_new), strict=True):
        for saved in extra[:_MOST_DIFFS]:
            print_line(f"{saved.name}: {short_key(saved.key)} only in {name}")
    totals = f"{len(only_old):,} only in {names[0]}, {len(only_new):,} only in {names[1]}"
    print_line(f"{count(same, 'key')} the same, {len(moved):,} changed, {totals}")
    for name in partial:
        print_line(f"({name} is incomplete: it reached the limit on keys, or was cut short)")
    return DIFFERENT if different else SAME


@click.command(epilog=_TARGETS)
@click.argument("target")
@click.option("--runs", type=click.IntRange(2, 64), default=stability.RUNS, show_default=True)
@json_option
def check(target: str, runs: int, as_json: bool) -> None:
    """Hash a target in fresh interpreters, and name whatever is unstable.

    \b
    Example:
      fingerprint check prep.py:step
    """
    report = stability.check(target, runs)
    if as_json:
        changes = report.diff.to_dict()["changes"]
        for change, (_, fix) in zip(changes, report.fixes(), strict=True):
            change["fix"] = fix
        print_json(
            {"target": target, "stable": not changes, "keys": report.keys, "changes": changes}
        )
    elif report.diff:
        print_line(f"{target} is unstable: {len(set(report.keys))} keys in {runs} runs")
        print_diff(report.diff)
        for path, fix in report.fixes()[:_MOST_DIFFS]:
            print_line(f"{path}: {fix}")
    else:
        print_line(f"{report.keys[0]}  {target} is stable in {runs} runs")
    sys.exit(DIFFERENT if report.diff else SAME)
