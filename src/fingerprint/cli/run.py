"""`fingerprint run`: a command with its dataset steps cached, and no edit to it."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile

import click

from ..calls.journal import JOURNAL
from ..store.stores import absolute
from . import child
from .output import complain
from .summary import summary

_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
_CANNOT_RUN, _NOT_FOUND = 126, 127  # as in a shell


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(command: tuple[str, ...]) -> None:
    """Run COMMAND with its dataset steps cached.

    In every Python that it starts, Dataset.map, filter and from_generator go through the store.
    The exit status is the command's own. At the end, stderr says which steps hit, which missed
    and why, and the time saved.

    \b
        fingerprint run python train.py --lr 1e-4
    """
    # The journal is held open, in case a cleaner of temporary files takes it during a long run.
    with (
        tempfile.TemporaryDirectory(prefix="fingerprint-run-") as folder,
        open(os.path.join(folder, "journal"), "w+b") as journal,
    ):
        environment = _environment(journal.name)
        try:
            status = child.run(command, environment)
        except OSError as error:
            complain(error)
            sys.exit(_NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN)
        with contextlib.suppress(OSError):  # nobody reads stderr any more
            click.echo(summary(journal), err=True)
    child.exit_as(status)


def _environment(journal: str) -> dict[str, str]:
    environment = os.environ | {JOURNAL: journal}
    # An empty entry would mean the working directory.
    paths = [_STARTUP, os.environ.get("PYTHONPATH")]
    environment["PYTHONPATH"] = os.pathsep.join(path for path in paths if path)
    # Children share one store, wherever each of them works.
    if store := absolute(os.environ.get("FINGERPRINT_STORE") or None):
        environment["FINGERPRINT_STORE"] = store
    return environment
