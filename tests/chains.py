"""Runs a function over rows as a step's chain does, with one `Call` for each link."""

import json
import textwrap
import types

from fingerprint.calls.call import Call, Slot
from fingerprint.runs import Run
from fingerprint.state.replay import Shared


def load(program):
    module = types.ModuleType("program")
    exec(textwrap.dedent(program), vars(module))
    return module


def call_of(module):
    return Call("work", [Slot("", module.work)])


def link(module, rows):
    """The call, its outputs, and its writes as they are stored."""
    call = call_of(module)
    with call.running() as outcome, Run(interval=outcome.interval):
        outputs = []
        for row in rows:
            outputs.append(module.work(row))
            call.has_written()
        record, writes = call.pack_writes(Shared())
    return call, outputs, (json.loads(json.dumps(record)), writes)


def assert_resumes(program, rows, state=lambda module: None):
    """After any number of stored links, the rest go as in a run without them. Gives the names."""
    plain, first = load(program), load(program)
    expected = [plain.work(row) for row in rows]
    links = [link(first, [row]) for row in rows]
    assert [outputs[0] for _, outputs, _ in links] == expected
    for count in (1, len(rows) - 1):
        module = load(program)
        for stored, _, (record, writes) in links[:count]:
            call = call_of(module)
            assert (call.key, list(call.objections(record))) == (stored.key, [])
            call.repeat_writes(record, writes, item_at=None)
        assert link(module, rows[count:])[1] == expected[count:]
        assert state(module) == state(plain)
    return links[0][0].written()
