"""Objects that a call reads from S3 or over HTTP, on servers of this machine."""

import asyncio
import collections
import functools
import http.server
import json
import os
import socket
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import fsspec
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
import s3fs
from aiobotocore.client import AioBaseClient

import fingerprint as fp
from fingerprint import inputs
from fingerprint.runs import Run
from support import cases

CALL = types.SimpleNamespace(name="work", graph=None)


@pytest.fixture(autouse=True)
def new_clients():
    """Those of another test have its server, and its listings."""
    s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture
def requests(monkeypatch):
    counts, send = collections.Counter(), AioBaseClient._make_api_call

    async def counted(self, operation, parameters):
        counts[operation] += 1
        return await send(self, operation, parameters)

    monkeypatch.setattr(AioBaseClient, "_make_api_call", counted)
    return counts


def files():
    return fsspec.filesystem("s3", use_listings_cache=False)


def opened(url):
    with fsspec.open(url) as file:
        return file.read()


def downloaded(url):
    files().get(url, "copy")
    return Path("copy").read_bytes()


def awaited(url):
    async def read():
        fs = s3fs.S3FileSystem(asynchronous=True, skip_instance_cache=True)
        session = await fs.set_session()
        try:
            return await fs._cat_file(url)
        finally:
            await session.close()

    return asyncio.run(read())


def in_a_thread(url):
    with ThreadPoolExecutor() as pool:
        return pool.submit(files().cat, url).result()


def loaded(url):
    from datasets import config, load_dataset

    # Offline, it would refuse any URL. Online, it would report the download.
    with mock.patch.multiple(config, HF_HUB_OFFLINE=False, HF_UPDATE_DOWNLOAD_COUNTS=False):
        return load_dataset("csv", data_files=url, cache_dir=os.urandom(4).hex())["train"][0]


READERS = {
    "open": opened,
    "cat": lambda url: files().cat(url),
    "a range": lambda url: files().cat_file(url, start=2, end=3),
    "get": downloaded,
    "size": lambda url: files().size(url),
    "async": awaited,
    "thread": in_a_thread,
    "pandas": lambda url: int(pd.read_csv(url).n[0]),
    "polars": lambda url: pl.scan_csv(url).collect().item(),
    "load_dataset": loaded,
}


@cases(READERS)
def test_a_replaced_object_is_noticed_and_no_other(program, s3, bucket, here, monkeypatch):
    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
    read, url = fp.cached(lambda url: program(url), version=1), f"{bucket}/a.csv"
    s3.pipe(url, b"n\n1\n")
    first = read(url)
    s3.pipe({f"{bucket}/b.csv": b"other", url: b"n\n1\n"})
    assert not read.why(url)
    s3.pipe(url, b"n\n22\n")
    assert "a.csv" in str(read.why(url))
    s3fs.S3FileSystem.clear_instance_cache()
    assert read(url) == program(url) != first


@pytest.mark.parametrize("reader", [pd.read_parquet, lambda url: pq.read_table(url).to_pandas()])
def test_parquet_through_pyarrows_own_client(reader, s3, bucket):
    read, url = fp.cached(lambda url: int(reader(url).n[0]), version=1), f"{bucket}/a.parquet"
    for n in (1, 2):
        s3.pipe(url, pd.DataFrame({"n": [n]}).to_parquet())
        assert read(url) == n
        assert not read.why(url)


QUESTIONS = {
    "ls": lambda url: files().ls(url, detail=True),
    "find": lambda url: files().find(url, 2),
    "glob": lambda url: files().glob(f"{url}/*.txt"),
    "walk": lambda url: list(files().walk(url)),
    "exists": lambda url: files().exists(f"{url}/b.txt"),
}


@cases(QUESTIONS)
def test_a_listing_counts_by_its_names(program, s3, bucket):
    ask = fp.cached(lambda url: program(url), version=1)
    s3.pipe(f"{bucket}/a.txt", b"one")
    first = ask(bucket)
    s3.pipe(f"{bucket}/a.txt", b"two")
    assert not ask.why(bucket)
    s3.pipe(f"{bucket}/b.txt", b"two")
    assert ask(bucket) != first


def test_an_output_must_still_be_there(s3, bucket):
    @fp.cached
    def export(url):
        with fsspec.open(url, "w") as file:
            file.write("one")
        return opened(url)

    export(url := f"{bucket}/out")
    assert not export.why(url)
    s3.rm(url)
    export(url)
    assert s3.cat(url) == b"one"


def test_many_objects_cost_one_listing_and_recording_costs_nothing(s3, bucket, requests):
    urls = [f"{bucket}/{n}/a" for n in range(20)]
    s3.pipe(dict.fromkeys(urls, b"one"))
    requests.clear()
    for url in urls:
        s3.cat_file(url, start=0, end=1)
    plain = requests.copy()
    with inputs.Watch(CALL) as watch, Run((watch,)):
        records = [s3.cat_file(url, start=0, end=1) and watch.cut() for url in urls]
    assert requests == plain + plain
    s3.pipe(urls[3], b"two")
    s3.rm(urls[7])
    requests.clear()
    assert inputs.changed_among(records, ()) == [n in (3, 7) for n in range(20)]
    assert len(inputs.changes(watch.record())) == 2
    assert requests == {"ListObjectsV2": 2}


def test_a_file_takes_urls_folders_and_globs(s3, bucket):
    def keys():
        return [fp.hash_object(fp.File(bucket + end)) for end in ("/a.txt", "/*.txt", "")]

    def moved(name):
        before = keys()
        s3.pipe(f"{bucket}/{name}", os.urandom(8))
        return [old != new for old, new in zip(before, keys(), strict=True)]

    s3.pipe(f"{bucket}/a.txt", b"one")
    assert moved("a.txt") == [True, True, True]
    assert moved("b.txt") == [False, True, True]
    assert moved("c.csv") == [False, False, True]
    with pytest.raises(FileNotFoundError, match="no file matches"):
        fp.hash_object(fp.File(f"{bucket}/*.json"))


def test_a_file_that_is_declared_inside_a_call_counts(s3, bucket):
    declare = fp.cached(lambda url: bool(fp.File(f"{url}/*.txt")))
    s3.pipe(f"{bucket}/a.txt", b"one")
    declare(bucket)
    assert not declare.why(bucket)
    s3.pipe(f"{bucket}/b.txt", b"one")
    assert "listing changed" in str(declare.why(bucket))


def test_credentials_stay_out_and_the_server_is_the_one_that_was_read(s3, bucket, endpoint):
    s3.pipe(url := f"{bucket}/a.csv", b"n\n1\n")
    options = {"key": "testing", "secret": "testing", "endpoint_url": endpoint}
    with inputs.Watch(CALL) as watch, Run((watch,)):
        pd.read_csv(url, storage_options=options)
    text = json.dumps(watch.record())
    assert endpoint in text and "testing" not in text
    assert inputs.listing(watch.record()) == [f"read {url}"]
    assert inputs.changes(watch.record()) == []


def test_a_waiver_takes_urls(s3, bucket):
    read = fp.cached(opened, ignore=[f"{bucket}/*"])
    s3.pipe(url := f"{bucket}/a", b"one")
    read(url)
    s3.pipe(url, b"two")
    assert read(url) == b"one"


def test_a_shared_store_is_no_input(s3, bucket):
    inner = fp.cached(lambda: 1, store=bucket)
    with inputs.Watch(CALL) as watch, Run((watch,)):
        inner()
    assert s3.find(bucket) and "s3://" not in json.dumps(watch.record())


class Handler(http.server.SimpleHTTPRequestHandler):
    def send_header(self, name, value):
        if name != "Last-Modified" or "bare" not in self.path:
            super().send_header(name, value)

    def log_message(self, *details):
        pass


@pytest.fixture
def server(here):
    handler = functools.partial(Handler, directory=str(here))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.url = f"http://127.0.0.1:{server.server_port}"
        yield server
        server.shutdown()


@pytest.mark.parametrize("reader", [opened, lambda url: pd.read_csv(url).to_csv()])
def test_over_http_nothing_stale_is_served_even_if_the_server_is_down(reader, server):
    read, url = fp.cached(lambda url: reader(url), version=1), f"{server.url}/a.csv"
    for text in ("n\n1\n", "n\n22\n"):
        Path("a.csv").write_text(text)
        assert read(url) == reader(url)
        assert not read.why(url)
    server.shutdown()
    server.server_close()
    with pytest.raises(OSError):
        read(url)


@pytest.mark.parametrize(
    ("name", "cause"), [("bare.csv", "has no ETag"), ("a.csv?token=hunter2", "hold a credential")]
)
def test_what_cannot_be_checked_is_not_stored(name, cause, server):
    Path(name.partition("?")[0]).write_text("n\n1\n")
    with pytest.warns(fp.CacheWarning, match=cause) as caught:
        fp.cached(lambda url: len(pd.read_csv(url)))(f"{server.url}/{name}")
    assert "hunter2" not in str(caught[0].message)


def test_a_file_that_cannot_be_reached_raises_without_its_credential():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/a?token=hunter2"
        with pytest.raises(fp.UnhashableError, match="cannot be reached") as caught:
            fp.hash_object(fp.File(url))
    assert "hunter2" not in f"{caught.value} {fp.File(url)!r}"


def test_only_the_items_whose_objects_were_replaced_are_computed(s3, bucket, requests):
    urls = [f"{bucket}/{n}" for n in range(12)]
    s3.pipe(dict.fromkeys(urls, b"one"))
    fp.map(opened, urls)
    s3.pipe(urls[5], b"two")
    requests.clear()
    assert fp.map(opened, urls) == [b"two" if n == 5 else b"one" for n in range(12)]
    assert requests["GetObject"] == 1
    assert requests.total() < 8
