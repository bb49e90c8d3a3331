"""Machines, each with a local store of its own, that share a bucket."""

import json
import socket
import warnings

import pytest
from click.testing import CliRunner
from datasets import Dataset

import fingerprint as fp
import fingerprint.datasets
from fingerprint.cli import command

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


@pytest.fixture
def move_to(tmp_path, monkeypatch):
    return lambda host: monkeypatch.setenv("FINGERPRINT_STORE", str(tmp_path / host))


@pytest.fixture(params=["s3", "file"])
def url(request, tmp_path):
    return (
        request.getfixturevalue("bucket") if request.param == "s3" else f"file://{tmp_path}/shared"
    )


def test_another_host_hits(url, move_to, tally):
    @fp.cached(store=url)
    def job(n):
        tally()
        return [n]

    def add_column(row):
        tally()
        return {"m": 2}

    rows = Dataset.from_dict({"n": [1]})
    for host in "ab":
        move_to(host)
        assert job(1) == [1]
        assert fp.datasets.map(rows, add_column, store=url)[0] == {"n": 1, "m": 2}
    move_to("c")
    assert (tally.count, bool(job.why(1)), len(job.why(2))) == (2, False, 1)


def test_a_result_computed_alone_is_shared_on_its_next_hit(bucket, move_to, tally):
    job = lambda: tally()
    fp.cached(job)()
    fp.cached(store=bucket)(job)()
    move_to("b")
    fp.cached(store=bucket)(job)()
    assert tally.count == 1


def test_a_damaged_or_unsigned_shared_entry_is_replaced(bucket, s3, move_to, tally, monkeypatch):
    @fp.cached(store=bucket)
    def job():
        tally()
        return "result"

    job()
    (name,) = s3.glob(f"{bucket}/**/*.entry")
    s3.pipe_file(name, s3.cat_file(name).replace(b"result", b"Result"))
    for host, secret, cause in (("b", "", "checksum"), ("c", "ours", "not signed")):
        move_to(host)
        monkeypatch.setenv("FINGERPRINT_SECRET", secret)
        with pytest.warns(fp.CacheWarning, match=cause):
            assert job() == "result"
    move_to("d")
    assert (job(), tally.count) == ("result", 3)


@pytest.mark.parametrize("silent", [False, True])
def test_an_unreachable_store_warns_once(bucket, monkeypatch, tally, silent):
    monkeypatch.setattr("fingerprint.store.client._PATIENCE", 1)
    with socket.socket() as server, warnings.catch_warnings(record=True, action="always") as caught:
        server.bind(("127.0.0.1", 0))
        if silent:
            server.listen()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.getsockname()[1]}")

        @fp.cached(store=bucket)
        def job(n):
            tally()
            return n

        assert [job(1), job(2), job(1), tally.count] == [1, 2, 1, 2]
    (warning,) = (str(w.message) for w in caught if w.category is fp.CacheWarning)
    assert warning.startswith(f"cannot reach {bucket}")


def test_the_commands_work_on_a_bucket(bucket, s3):
    for n in (1, 2):
        fp.cached(store=bucket)(lambda n: Dataset.from_dict({"n": [n]}))(n)
    s3.pipe_file(f"{bucket}/fingerprint-v1/notes.txt", b"mine")

    def cache(*arguments):
        done = CliRunner().invoke(command, ["cache", *arguments, "--store", bucket, "--json"])
        return json.loads(done.stdout)

    assert len(cache("ls")) == 2
    assert cache("verify") == {"checked": 2, "damaged": []}
    assert [change["message"] for change in cache("why")["changes"]] == ["1 → 2"]
    assert cache("prune", "--older-than", "1d")["removed"] == []
    assert len(cache("clear")["removed"]) == 2
    assert [name.rpartition("/")[2] for name in s3.find(bucket)] == ["notes.txt"]
