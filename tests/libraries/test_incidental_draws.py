"""Libraries draw to space out retries and to seed loaders. No row depends on that."""

import contextlib
import http.server
import random
import threading

import anthropic
import backoff
import botocore.retries.standard
import botocore.retryhandler
import openai
import pytest
import stamina
import tenacity
import torch
import urllib3
from torch.utils.data import DataLoader

from drawing import async_records, record_of, step
from fingerprint import inputs
from fingerprint.calls.call import Call, Slot


class Busy(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(429)

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def url():
    with http.server.HTTPServer(("127.0.0.1", 0), Busy) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(autouse=True)
def watched():
    with inputs.Watch(Call("step", [Slot("", abs)])):
        yield


def fail():
    raise OSError


def retried(decorator):
    return lambda url: decorator(fail)()


def with_tenacity(wait):
    return retried(tenacity.retry(wait=wait, stop=tenacity.stop_after_attempt(3)))


def with_urllib3(url):
    retry = urllib3.Retry(3, status_forcelist=[429], backoff_jitter=0.001)
    urllib3.request("GET", url, retries=retry)


def with_botocore(url):
    context = botocore.retries.standard.RetryContext(attempt_number=1)
    botocore.retries.standard.ExponentialBackoff().delay_amount(context)


RETRIES = {
    "openai": lambda url: openai.OpenAI(api_key="-", base_url=url, max_retries=1).models.list(),
    "anthropic": lambda url: anthropic.Anthropic(
        api_key="-", base_url=url, max_retries=1
    ).models.list(),
    "tenacity": with_tenacity(tenacity.wait_random(0, 0.001)),
    "tenacity, exponential": with_tenacity(tenacity.wait_random_exponential(0.001)),
    "tenacity, jitter": with_tenacity(tenacity.wait_exponential_jitter(max=0.001)),
    "backoff": retried(backoff.on_exception(backoff.expo, OSError, max_tries=3, factor=0.001)),
    "stamina": retried(stamina.retry(on=OSError, attempts=3, wait_max=0.001)),
    "urllib3": with_urllib3,
    "botocore": with_botocore,
    "botocore, legacy": lambda url: botocore.retryhandler.delay_exponential("rand", 2, 1),
}


@pytest.mark.parametrize("name", RETRIES)
def test_retries_are_incidental_and_a_hit_draws_as_much(name, url):
    def ask():
        with contextlib.suppress(Exception):
            RETRIES[name](url)

    tracker, _ = record_of(abs)
    token = tracker.begin()
    ask()
    record = tracker.end(token)
    assert record and tracker.is_incidental(record)
    random.seed(1)
    ask()
    expected = random.random()
    random.seed(1)
    assert tracker.fits([record])
    tracker.repeat(record)
    assert random.random() == expected


def test_an_async_client_s_retry_belongs_to_its_row(url):
    async def function(row):
        if row == 1:
            async with openai.AsyncOpenAI(api_key="-", base_url=url, max_retries=1) as client:
                with pytest.raises(openai.RateLimitError):
                    await client.models.list()

    tracker, records = async_records(function, range(3))
    assert [record is None for record in records] == [True, False, True]
    assert tracker.is_incidental(records[1])


def load(row, **options):
    return [batch.tolist() for batch in DataLoader(range(row + 5), **options)]


def seeds_aside(row):
    with torch.random.fork_rng():
        torch.manual_seed(row)
        return torch.rand(1).item()


def draws_aside(row):
    with torch.random.fork_rng():
        return torch.rand(1).item()


ANYWHERE, FROM_THE_SAME_START = [5], [5, 2, 1]
TORCH = {
    "a loader": (load, ANYWHERE),
    "a loader of batches": (lambda row: load(row, batch_size=2), ANYWHERE),
    "a loader that shuffles": (lambda row: load(row, shuffle=True), FROM_THE_SAME_START),
    "a loader and a draw": (lambda row: (load(row), torch.rand(1).item()), FROM_THE_SAME_START),
    "seeded": (lambda row: torch.manual_seed(row) and torch.randn(999).tolist(), ANYWHERE),
    "seeded aside": (seeds_aside, ANYWHERE),
    "drawn aside": (draws_aside, FROM_THE_SAME_START),
    "a kept normal value": (lambda row: torch.randn(1).item(), FROM_THE_SAME_START),
    "many turns": (lambda row: torch.rand(3000).sum().item(), FROM_THE_SAME_START),
}


@pytest.mark.parametrize("name", TORCH)
def test_a_seeded_script_with_torch_goes_on_as_uncached(name):
    (function, after_another_seed), stored, computed = TORCH[name], {}, []
    for seed, rows in (0, [1, 2, 3]), (0, [1, 2, 3, 4]), (7, [5, 2, 1]):
        torch.manual_seed(seed)
        expected = list(map(function, rows)), torch.randn(3).tolist()
        torch.manual_seed(seed)
        results, new = step(function, rows, stored)
        assert (results, torch.randn(3).tolist()) == expected
        computed.append(new)
    assert computed == [[1, 2, 3], [4], after_another_seed]
    assert len(repr(stored[1][1])) < 400
