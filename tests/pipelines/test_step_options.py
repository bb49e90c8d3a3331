"""`keep=`, `version=`, `expires=` and `depends=` on a step, and a refresh of some rows."""

import time

import pytest
from paying import labeller, service_fixture  # noqa: F401
from probes import BATCHED, ROWWISE, WORDS, texts

import fingerprint as fp

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


def has_label(output):
    label = output["label"]
    return None not in label if isinstance(label, list) else label is not None


@pytest.mark.parametrize("from_the_start", [True, False], ids=["refusing", "healing"])
@pytest.mark.parametrize(("options", "again"), [({}, 2), (BATCHED, 4), (ROWWISE, 2)])
def test_what_keep_refuses_is_asked_for_again(options, again, from_the_start, service, capsys):
    rows, label = texts(WORDS), labeller(service, options)
    service.replies = {"w5": None, "w6": None}
    first = {"keep": has_label} if from_the_start else {}
    assert service.bill("map", rows, label, **options, **first) == 12
    line = f"keep= refused {again} rows of"
    assert capsys.readouterr().err.count(line) == from_the_start
    service.replies = {}
    assert service.bill("map", rows, label, keep=has_label, **options) == again
    assert "keep= refused" not in capsys.readouterr().err
    assert service.bill("map", rows, label, keep=has_label, **options) == 0
    assert service.bill("map", rows, label, **options) == 0  # the old result is healed too


@pytest.mark.parametrize("options", [{}, ROWWISE])
def test_keep_is_given_a_filters_answer(options, service):
    def is_known(given):
        if options:
            return [bool(service.ask(text)) for text in given["text"]]
        return bool(service.ask(given["text"]))

    service.replies = {"w5": None}
    assert service.bill("filter", texts(WORDS), is_known, keep=bool, **options) == 12
    service.replies = {}
    assert service.bill("filter", texts(WORDS), is_known, keep=bool, **options) == 1


@pytest.mark.parametrize("options", [{}, ROWWISE])
def test_keep_sees_a_row_that_was_changed_in_place(options, service):
    def label(given):
        text = given["text"]
        given["label"] = list(map(service.ask, text)) if options else service.ask(text)
        return given

    def keep(row):
        return row["label"] == row["text"].upper()

    service.replies = {"w5": "?"}
    assert service.bill("map", texts(WORDS), label, **options) == 12
    assert service.bill("map", texts(WORDS), label, keep=keep, **options) == 1
    service.replies = {}
    assert service.bill("map", texts(WORDS), label, keep=keep, **options) == 1


def test_a_fault_in_keep_loses_no_row(service):
    with pytest.raises(KeyError) as raised:
        fp.datasets.map(texts(WORDS), labeller(service), keep=lambda output: output["lable"])
    assert "fingerprint: keep= failed at row 0" in raised.value.__notes__
    assert service.bill("map", texts(WORDS), labeller(service), keep=has_label) == 11


def test_a_version_stands_for_the_code_and_not_for_its_data(service):
    def edited(is_edited, end=""):
        def label(row):
            return {"label": service.ask(row["text"]) + end}

        if is_edited:

            def label(row):
                return {"label": f"{service.ask(row['text'])}{end}"}

        return label

    rows = texts(WORDS[:3])
    assert service.bill("map", rows, edited(False), version=1) == 3
    assert service.bill("map", rows, edited(True), version=1) == 0
    assert service.bill("map", texts(WORDS[:4]), edited(True), version=1) == 1
    assert service.bill("map", rows, edited(True), version=2) == 3
    assert service.bill("map", rows, edited(True, "!"), version=2) == 3


def test_depends_counts_for_rows_and_results(service):
    label = labeller(service)
    assert service.bill("map", texts(WORDS[:3]), label, depends=["small"]) == 3
    assert service.bill("map", texts(WORDS[:4]), label, depends=[lambda: "small"]) == 1
    service.replies = {"w1": "better"}
    assert service.bill("map", texts(WORDS[:4]), label, depends=["large"]) == 4


def test_each_row_expires_by_its_own_age(service, monkeypatch):
    clock, label = time.time, labeller(service)

    def on_day(day, count):
        monkeypatch.setattr(time, "time", lambda: clock() + day * 86400)
        return service.bill("map", texts(WORDS[:count]), label, expires="30d", writer_batch_size=2)

    assert [on_day(0, 4), on_day(20, 6), on_day(29, 6)] == [4, 2, 0]
    service.replies = {"w1": "newer"}
    assert [on_day(31, 6), on_day(32, 6), on_day(51, 6)] == [4, 0, 2]


@pytest.mark.parametrize("step", ["map", "filter"])
def test_a_refresh_of_some_rows_is_seen_by_every_result_that_holds_them(step, service):
    function = labeller(service) if step == "map" else lambda row: bool(service.ask(row["text"]))
    small = {"writer_batch_size": 2} if step == "map" else {"batch_size": 2}
    assert service.bill(step, texts(WORDS[:8]), function, **small) == 8
    service.replies = {"w2": ""}
    assert service.bill(step, texts(WORDS[2:4]), function, load_from_cache_file=False) == 2
    assert service.bill(step, texts(WORDS[:10]), function, **small) == 2  # begins with the old one
    assert service.bill(step, texts(WORDS[:8]), function, **small) == 0
