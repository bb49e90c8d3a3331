"""Runs functions as the units of a step, with only their draws followed."""

import asyncio
import pickle

from fingerprint.calls.call import Call, Slot
from fingerprint.report import Refusal
from fingerprint.state.unit_draws import UnitDraws

REFUSED = "refused"


def tracker_for(function, concurrent=False):
    return UnitDraws(Call("step", [Slot("", function)]).state, concurrent)


def ended(tracker, token):
    try:
        return pickle.loads(pickle.dumps(tracker.end(token)))
    except Refusal:
        return REFUSED


def unit(tracker, function, row):
    token = tracker.begin()
    return function(row), ended(tracker, token)


def record_of(function, row=1):
    """With its tracker, to judge it."""
    with tracker_for(function) as tracker:
        return tracker, unit(tracker, function, row)[1]


def step(function, rows, stored):
    """The results, and the rows that were computed. `stored` keeps them for the next run."""
    computed = []
    with tracker_for(function) as tracker:
        for row in rows:
            if row in stored and tracker.fits([stored[row][1]]):
                tracker.repeat(stored[row][1])
            else:
                stored[row] = unit(tracker, function, row)
                computed.append(row)
    return [stored[row][0] for row in rows], computed


def async_records(function, rows):
    async def run(row):
        token = tracker.begin()
        await function(row)
        return ended(tracker, token)

    async def run_all():
        return await asyncio.gather(*map(run, rows))

    with tracker_for(function, concurrent=True) as tracker:
        return tracker, asyncio.run(run_all())
