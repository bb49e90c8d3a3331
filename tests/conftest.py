import functools
import json
import os
import shutil
import signal
import sys
from importlib.metadata import version

import pytest
from hypothesis import settings
from packaging.requirements import Requirement
from windows import reason_to_leave_out

from support import FROZEN, Tally

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PYTHONDONTWRITEBYTECODE": "1",  # tests edit a file twice within one second
    "PYTHONIOENCODING": "utf-8",  # as which tests read a program's output
    "TOKENIZERS_PARALLELISM": "false",
}

# A shell starts a background job with SIGINT ignored. The programs that tests interrupt would
# inherit that, whereas a handler gives them the default.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def store(tmp_path_factory, monkeypatch):
    """Each test has a store of its own, and none of the user's settings."""
    monkeypatch.setattr(os, "environ", os.environ)  # datasets leaves a copy there after num_proc
    for name in [name for name in os.environ if name.startswith("FINGERPRINT_")]:
        monkeypatch.delenv(name)
    folder = tmp_path_factory.mktemp("store")
    monkeypatch.setenv("FINGERPRINT_STORE", str(folder))
    return folder


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail if any test is skipped")


def pytest_configure(config):
    for marker in (
        'python("3.11"): is left out on other versions of Python',
        'needs("datasets>=5"): is left out where another release of that library is installed',
        "windows: is left out on other systems",
        "s3: talks to an S3 server. A test has this mark if it uses the fixture `endpoint`",
    ):
        config.addinivalue_line("markers", marker)


@pytest.hookimpl(tryfirst=True)  # before -m looks at the marks
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "endpoint" in item.fixturenames:
            item.add_marker("s3")
    config.hook.pytest_deselected(items=[item for item in items if not applies(item)])
    items[:] = filter(applies, items)


def applies(item):
    """A test for other versions or systems is left out and not skipped, since a skip fails CI."""
    if sys.platform == "win32":
        if reason_to_leave_out(item.nodeid):
            return False
    elif item.get_closest_marker("windows"):
        return False
    python = "{}.{}".format(*sys.version_info)
    if any(python not in mark.args for mark in item.iter_markers("python")):
        return False
    return all(is_met(text) for mark in item.iter_markers("needs") for text in mark.args)


@functools.cache
def is_met(text):
    requirement = Requirement(text)
    return requirement.specifier.contains(version(requirement.name), prereleases=True)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture
def tally(tmp_path):
    return Tally(tmp_path / "tally")


@pytest.fixture
def frozen_keys():
    return json.loads((FROZEN / "keys.json").read_text())


@pytest.fixture
def frozen_store(store):
    shutil.copytree(FROZEN / "store-v1", store, dirs_exist_ok=True)
