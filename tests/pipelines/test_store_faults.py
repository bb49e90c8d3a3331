"""A bucket behind a proxy that counts, refuses or stalls."""

import http.client
import http.server
import threading
import time
import traceback
import warnings
from pathlib import Path
from unittest import mock

import pytest
from storing import cache

import fingerprint as fp
from fingerprint.store import client
from fingerprint.store.stores import open_store

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


class Relay(http.server.BaseHTTPRequestHandler):
    def relay(self):
        proxy = self.server
        proxy.requests.append(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if proxy.busy:
            proxy.busy -= 1
            self.send_response(503)
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        upstream = http.client.HTTPConnection(proxy.upstream)
        upstream.request(self.command, self.path, body, dict(self.headers))
        answer = upstream.getresponse()
        content = answer.read()
        upstream.close()
        if proxy.forbid_listing and (answer.status == 404 or "list-type" in self.path):
            self.send_response(403)
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            self.send_header(name, value)
        self.end_headers()
        if proxy.stall and len(content) > 100_000:
            self.wfile.write(content[:1000])
            proxy.closing.wait(30)
        else:
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def handle_expect_100(self):
        del self.headers["Expect"]
        return super().handle_expect_100()

    def log_message(self, *args):
        pass

    protocol_version = "HTTP/1.1"


@pytest.fixture
def proxy(bucket, endpoint, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.upstream, server.requests = endpoint.removeprefix("http://"), []
        server.forbid_listing = server.stall = False
        server.busy = 0  # how many requests get a 503
        server.closing = threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def another_host(tmp_path, monkeypatch):
    return lambda: monkeypatch.setenv("FINGERPRINT_STORE", str(tmp_path / "another"))


def test_a_403_for_a_missing_key_is_a_miss(proxy, bucket, another_host, tally):
    proxy.forbid_listing = True

    @fp.cached(store=bucket)
    def job(n):
        tally()
        return n

    assert [job(1), job(2)] == [1, 2]
    another_host()
    assert [job(1), job(2), tally.count] == [1, 2, 2]


def test_an_entry_that_only_a_listing_finds_asks_for_the_permission(proxy, bucket, here):
    proxy.forbid_listing = True
    Path("data.txt").write_text("text")
    with pytest.warns(fp.CacheWarning, match="s3:ListBucket"):
        assert fp.cached(store=bucket)(lambda: Path("data" + ".txt").read_text())() == "text"


def test_a_stalled_download_is_given_up(proxy, bucket, another_host, monkeypatch):
    job = fp.cached(store=bucket)(lambda: bytes(500_000))
    job()
    another_host()
    proxy.stall = True
    monkeypatch.setattr(client, "_PATIENCE", 0.7)
    with pytest.warns(fp.CacheWarning, match="cannot reach .*no answer"):
        assert job() == bytes(500_000)


def test_a_few_503s_cost_nothing(proxy, bucket, another_host, tally):
    job = fp.cached(store=bucket)(lambda: tally())
    job()
    another_host()
    proxy.busy = 3
    assert (job(), tally.count, proxy.busy) == (None, 1, 0)


def test_a_store_that_was_down_is_soon_asked_again(proxy, bucket, another_host, tally, monkeypatch):
    job = fp.cached(store=bucket)(lambda n: tally())
    job(1)
    another_host()
    monkeypatch.setattr(client, "_PAUSES", ())
    proxy.busy = 1000
    with pytest.warns(fp.CacheWarning, match="cannot reach"):
        job(2)
    proxy.busy = 0
    clock = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 6)
    assert (job(1), tally.count) == (None, 2)


def test_a_download_is_judged_by_the_clients_progress(tmp_path, another_host, tally, monkeypatch):
    from fsspec.implementations.local import LocalFileSystem

    def get_file(self, source, target, callback):
        """As gcsfs does: the file has its full size from the start."""
        content = Path(source).read_bytes()
        Path(target).write_bytes(content)
        for _ in range(25):
            time.sleep(0.1)
            callback.relative_update(1)

    job = fp.cached(store=(tmp_path / "shared").as_uri())(lambda: tally())
    job()
    another_host()
    monkeypatch.setattr(LocalFileSystem, "get_file", get_file)
    monkeypatch.setattr(client, "_PATIENCE", 0.3)
    assert (job(), tally.count) == (None, 1)


def test_push_uploads_to_a_bucket_and_says_when_it_cannot(proxy, bucket, another_host, tally):
    def job():
        tally()

    fp.cached(job)()
    proxy.busy = 1000
    with mock.patch.object(client, "_PAUSES", ()), pytest.raises(OSError, match=r"503|Unavailable"):
        cache("push", bucket)
    proxy.busy = 0
    assert len(cache("push", bucket)["pushed"]) == 1
    another_host()
    assert (fp.cached(store=bucket)(job)(), tally.count) == (None, 1)


def test_building_the_client_does_not_count_against_the_limit(bucket, monkeypatch):
    connect = client.Client._connect

    def connect_slowly(self):
        time.sleep(2.2)
        return connect(self)

    monkeypatch.setattr(client.Client, "_connect", connect_slowly)
    monkeypatch.setattr(client, "_PATIENCE", 2)
    assert fp.cached(store=bucket)(lambda: 1)() == 1


def test_why_takes_a_few_requests_and_finds_the_same_arguments(proxy, bucket, another_host):
    settings = {"scale": 2}
    job = fp.cached(store=bucket)(lambda n: n * settings["scale"])
    for n in range(8):
        job(n)
    another_host()
    settings["scale"] = 3
    proxy.requests.clear()
    assert [change.message for change in job.why(3)] == ["2 → 3"]
    assert len(proxy.requests) < 12


def test_results_for_several_inputs_are_shared(bucket, here, another_host, tally):
    @fp.cached(store=bucket)
    def job(name):
        tally()
        return Path(name).read_text()

    for _ in range(2):
        for text in ("one", "three"):
            Path("data.txt").write_text(text)
            assert job("data.txt") == text
        another_host()
    assert tally.count == 2


def test_an_expired_copy_gives_way_to_a_newer_shared_result(bucket, store, monkeypatch):
    job = fp.cached(store=bucket, expires="1d")(lambda: time.time_ns())
    job()
    later = time.time() + 2 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    monkeypatch.setenv("FINGERPRINT_STORE", str(store / "another"))
    newer = job()
    monkeypatch.setenv("FINGERPRINT_STORE", str(store))
    assert job() == newer


def test_kept_text_never_reaches_the_bucket(bucket, s3, monkeypatch):
    monkeypatch.setenv("FINGERPRINT_VALUES", "1")
    fp.cached(store=bucket)(lambda text: len(text))("private words")
    contents = [s3.cat_file(name) for name in s3.find(bucket)]
    assert contents and not any(b"private words" in content for content in contents)


def test_a_sweep_aborts_only_our_abandoned_uploads(bucket, s3, monkeypatch):
    name, _, prefix = bucket.removeprefix("s3://").partition("/")
    for key in (f"fingerprint-v1/fn-job/{'0' * 32}.entry", "mine.bin"):
        s3.call_s3("create_multipart_upload", Bucket=name, Key=f"{prefix}/{key}")

    def uploads():
        return s3.call_s3("list_multipart_uploads", Bucket=name, Prefix=prefix)["Uploads"]

    begun = uploads()[0]["Initiated"].timestamp()
    for hours, left in ((1, 2), (25, 1)):
        monkeypatch.setattr(time, "time", lambda hours=hours: begun + hours * 3600)
        open_store(bucket).remote.sweep()
        assert len(uploads()) == left
    assert uploads()[0]["Key"].endswith("mine.bin")


@pytest.mark.parametrize("password", ["hunter2", "hun7er/two2x", "hun7er@two2x", "hun7er%2Ftwo2x"])
def test_a_password_reaches_no_message(bucket, password):
    url = bucket.replace("//", f"//user:{password}@")
    with warnings.catch_warnings(record=True, action="always") as caught:
        job = fp.cached(store=url)(lambda: 1)
        assert job() == 1
        job.why()
        job.clear()
    with pytest.raises(OSError) as raised:
        list(open_store(url).remote.entries())
    said = [str(warning.message) for warning in caught] + traceback.format_exception(raised.value)
    said.append(repr(fp.Memory(url)))
    assert bucket in said[0]
    assert not [text for text in said if any(s in text for s in ("hunter2", "hun7er", "two2x"))]
