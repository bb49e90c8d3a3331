"""Puts entries of any kind into the test's store, and runs the commands that look after it."""

import json
import os
import shutil
import tempfile
import time
from pathlib import Path

from click.testing import CliRunner

from fingerprint.cli import command
from fingerprint.store import contents
from fingerprint.store.layout import Address
from fingerprint.store.stores import open_store

KEY = Address("fn-job", "a" * 32)
ROWS_KEY = "b" * 32


def put(store, name, value, files=()):
    address = KEY.varied(name)
    work = tempfile.mkdtemp()
    paths = []
    for file in files:
        if isinstance(file, bytes):
            paths.append(Path(work, f"{len(paths)}.arrow"))
            paths[-1].write_bytes(file)
        else:
            paths.append(file)
    fields = {"function": "job", "name": name}
    header = contents.save(store.local, address, work, value, fields, files=map(str, paths))
    shutil.rmtree(work)
    return address, contents.paths(store.local, address, header)


def save(address, size, fields, days=0, **options):
    store = open_store(None)
    with tempfile.TemporaryDirectory() as work:
        fields = {"function": "job", "watched": True} | fields
        header = contents.save(store.local, address, work, bytes(size), fields, **options)
    os.utime(store.local.path(address.entry), (time.time() - days * 86400,) * 2)
    store.make_room(address, header)
    return address


def put_segment(name, rows, size=0, seconds=0.0, key=ROWS_KEY, days=0, **fields):
    fields |= {"seconds": seconds, "segment": {"format": 3, "units": rows, "rows": rows}}
    return save(Address("fn-job", key).varied(name), size, fields, days)


def put_whole(digit, rows, size=0, seconds=0.0, files=()):
    fields = {"seconds": seconds, "step": {"rows": rows, "key": ROWS_KEY}}
    return save(Address("fn-job", digit * 32).varied(), size, fields, snapshot=b"{}", files=files)


def put_call(number, size, seconds=0.0, days=0):
    return save(Address("fn-job", f"{number:032x}"), size, {"seconds": seconds}, days)


def printed(*arguments, status=None):
    """The output of a command that is run in this process."""
    done = CliRunner().invoke(command, ["cache", *arguments], catch_exceptions=False)
    assert status in (None, done.exit_code), done.output
    return done.stdout


def cache(*arguments, status=None):
    return json.loads(printed(*arguments, "--json", status=status))
