import os
import secrets

import pytest


@pytest.fixture
def probe(tmp_path):
    from probes import Probe  # it imports datasets, which some tests here do without

    return Probe(tmp_path / "probe")


@pytest.fixture(scope="session")
def endpoint():
    """An S3 server on this machine: the one in TEST_S3_ENDPOINT, or else moto's."""
    if given := os.environ.get("TEST_S3_ENDPOINT"):
        assert given.startswith("http://127.0.0.1:")
        yield given
        return
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def s3(endpoint, monkeypatch):
    import s3fs

    for name in [name for name in os.environ if name.startswith("AWS_") and "METADATA" not in name]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    return s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)


@pytest.fixture
def bucket(s3):
    if not s3.exists("fingerprint-tests"):
        s3.mkdir("fingerprint-tests")
    return f"s3://fingerprint-tests/{secrets.token_hex(4)}"
