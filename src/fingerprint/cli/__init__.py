"""The `fingerprint` command."""

from __future__ import annotations

import sys
from collections.abc import Sequence

import click

from .. import __version__
from ..hashing.errors import UnhashableError
from . import cache, keys, run, sharing
from .output import TROUBLE, complain


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def command() -> None:
    """Stable cache keys, and the reasons why they change.

    The exit status is 0 for same, 1 for different and 2 for trouble. That of run is its command's.
    """


for _command in (keys.hash_, keys.snapshot, keys.diff, keys.check, cache.cache, run.run):
    command.add_command(_command)
for _command in (sharing.push, sharing.sign):
    cache.cache.add_command(_command)


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if stream:  # None if it was closed
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        command(arguments, prog_name="fingerprint")
    except (UnhashableError, ValueError, OSError, ImportError) as error:
        complain(error)
        sys.exit(TROUBLE)
