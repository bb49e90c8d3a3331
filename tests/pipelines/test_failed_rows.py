"""Only a row that ended properly is stored, and no fault of the store runs one twice."""

import asyncio
import errno
import io
import os
import random
import shutil
import time
import warnings

import pyarrow as pa
import pytest
from datasets import Dataset, Features, Image, Value
from datasets.arrow_writer import ArrowWriter
from paying import by_library, labeller, service_fixture  # noqa: F401
from PIL import Image as Pillow
from probes import BATCHED, ROWWISE, WORDS, assert_alike, segment_entries, texts
from storing import cache

import fingerprint as fp

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")
REFUSALS = (pa.ArrowException, TypeError, ValueError, OverflowError)


@pytest.mark.needs("datasets>=3.6")  # for async functions
def test_the_fallback_of_a_cancelled_row_is_not_stored(service):
    async def label(row):
        text = row["text"]
        try:
            await asyncio.sleep(service.delay(text))
        except BaseException:
            return {"label": "fallback"}
        return {"label": service.ask(text)}

    service.delays = {"w3": 0.01} | dict.fromkeys(WORDS[4:], 30)
    with service.failing("w3"), pytest.raises(ConnectionError):
        fp.datasets.map(texts(WORDS[:8]), label)
    assert service.count == 3
    service.delays = {}
    assert service.bill("map", texts(WORDS[:8]), label) == 5


@pytest.mark.parametrize(
    ("options", "garbled", "again"),
    [
        ({}, "w5", 1),
        ({}, "w0", 1),
        ({"writer_batch_size": 4}, "w5", 1),
        (BATCHED, "w5", 4),
        (ROWWISE, "w5", 1),
        ({"num_proc": 2}, "w8", 1),
        ({"features": Features(text=Value("string"), label=Value("string"))}, "w5", 1),
    ],
)
def test_an_output_that_the_library_refuses_is_asked_for_again(options, garbled, again, service):
    rows, label = texts(WORDS), labeller(service, options)
    service.replies = {garbled: "half a pair: \ud83d"}
    with pytest.raises(REFUSALS):
        fp.datasets.map(rows, label, **options)
    asked, service.replies = service.count, {}
    assert asked + service.bill("map", rows, label, **options) == 12 + again


@pytest.mark.parametrize(
    ("options", "garbled"),
    [({"writer_batch_size": 11}, "w11"), ({"num_proc": 2, "writer_batch_size": 2}, "w7")],
)
def test_an_output_that_clashes_only_across_writes_is_asked_for_again(options, garbled, service):
    rows, label = texts(WORDS), labeller(service)
    service.replies = {garbled: {"error": ["overloaded"]}}
    with pytest.raises(REFUSALS):
        fp.datasets.map(rows, label, **options)
    asked, service.replies = service.count, {}
    assert asked + service.bill("map", rows, label, **options) == len(rows) + 1


@pytest.mark.parametrize("options", [{"writer_batch_size": 4}, BATCHED])
def test_a_refused_output_among_appended_rows_is_asked_for_again(options, service):
    label = labeller(service, options)
    service.bill("map", texts(WORDS[:8]), label, **options)
    service.replies = {"w8": {"error": ["overloaded"]}}
    with pytest.raises(REFUSALS):
        fp.datasets.map(texts(WORDS[:9]), label, **options)
    service.replies = {}
    assert service.bill("map", texts(WORDS[:9]), label, **options) == 1


def test_wrong_features_cost_no_row(service):
    wrong = Features(text=Value("string"), label=Value("int8"))
    with pytest.raises(REFUSALS):
        fp.datasets.map(texts(WORDS), labeller(service), features=wrong)
    assert service.bill("map", texts(WORDS), labeller(service)) == 0


def test_a_hit_of_a_whole_result_is_a_use_of_its_rows(service, store):
    service.bill("map", texts(WORDS[:11]), labeller(service))
    long_ago = time.time() - 40 * 86400
    for file in store.rglob("*"):
        os.utime(file, (long_ago, long_ago))
    assert service.bill("map", texts(WORDS[:11]), labeller(service)) == 0
    cache("prune", "--older-than", "30d")
    assert service.bill("map", texts(WORDS[::-1]), labeller(service)) == 1


def test_a_hit_shares_rows_that_were_computed_alone(service, tmp_path, monkeypatch):
    url = (tmp_path / "shared").as_uri()
    service.bill("map", texts(WORDS[:11]), labeller(service))
    assert service.bill("map", texts(WORDS[:11]), labeller(service), store=url) == 0
    monkeypatch.setenv("FINGERPRINT_STORE", str(tmp_path / "another"))
    assert service.bill("map", texts(WORDS[::-1]), labeller(service), store=url) == 1


@pytest.mark.parametrize("step", ["map", "filter"])
@pytest.mark.parametrize("fault", ["no room", "vanishes", "no chmod"])
def test_a_fault_of_the_store_runs_no_row_twice(fault, step, service, store, monkeypatch):
    def function(row):
        if row["text"] == "w7":
            service.meanwhile()
        reply = service.ask(row["text"])
        return {"label": reply} if step == "map" else reply < "W5"

    def write_table(self, *args, original=ArrowWriter.write_table, **kwargs):
        if not isinstance(self.stream, pa.BufferOutputStream):
            raise OSError(errno.ENOSPC, "No space left on device")
        return original(self, *args, **kwargs)

    def chmod(path, *args, **kwargs):
        raise PermissionError(errno.EPERM, "Operation not permitted", os.fspath(path))

    service.meanwhile = lambda: None
    expected, before = by_library(step, texts(WORDS), function), service.count
    if fault == "no room":
        monkeypatch.setattr(ArrowWriter, "write_table", write_table)
    elif fault == "no chmod":
        monkeypatch.setattr(os, "chmod", chmod)
    else:
        service.meanwhile = lambda: shutil.rmtree(store)
    with warnings.catch_warnings(action="ignore", category=fp.CacheWarning):
        result = getattr(fp.datasets, step)(texts(WORDS), function, writer_batch_size=4)
    assert_alike(result, expected)
    assert service.count - before == 12


def test_an_untouched_jpeg_is_not_stored_as_pixels(service, store):
    noise = Pillow.frombytes("RGB", (16, 16), random.Random(0).randbytes(768))
    noise.resize((400, 300), Pillow.Resampling.BILINEAR).save(file := io.BytesIO(), "JPEG")
    jpeg = {"bytes": file.getvalue(), "path": None}

    def measure(row):
        service.ask("")
        return {"picture": row["image"], "width": row["image"].width}

    for count in (2, 3):
        rows = Dataset.from_dict({"image": [jpeg] * count}, Features(image=Image()))
        result = fp.datasets.map(rows, measure)
    assert service.count == 3
    assert result.data.table.to_pylist() == rows.map(measure).data.table.to_pylist()
    stored = sum(entry.stat().st_size for entry in segment_entries(store))
    assert 0 < stored < 4 * len(jpeg["bytes"])
