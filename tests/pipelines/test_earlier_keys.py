"""After an edit: the note on an exception, `reuse=`, and what is said before paying again."""

import re
import time

import pytest
from datasets import DatasetDict
from paying import by_library, labeller, service_fixture  # noqa: F401
from probes import BATCHED, ROWWISE, WORDS, assert_alike, texts

import fingerprint as fp
from fingerprint.rows import earlier

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


def offered(text):
    """The options that a message says to paste."""
    return eval(f"dict(reuse={text.rpartition('reuse=')[2]})")


def notes_of_failure(service, rows, function, at="w9", **options):
    with service.failing(at), pytest.raises(ConnectionError) as raised:
        fp.datasets.map(rows, function, **options)
    return raised.value.__notes__


@pytest.mark.parametrize(
    ("options", "where", "stored"),
    [({}, "row 9", 9), (BATCHED, "rows 8 to 11", 8), (ROWWISE, "rows 8 to 11", 8)],
)
def test_a_fix_keeps_the_finished_rows(options, where, stored, service):
    rows = texts(WORDS)
    failed, kept = notes_of_failure(service, rows, labeller(service, options), **options)
    assert failed.endswith(f"failed at {where}")
    assert kept.startswith(f"fingerprint: {stored} rows of ")
    fixed = labeller(service, options, " ")
    assert service.bill("map", rows, fixed, **options, **offered(kept)) == 12 - stored
    assert service.bill("map", rows, fixed, **options, **offered(kept)) == 0
    assert service.bill("map", texts(WORDS[:8]), fixed, **options) == 0  # they are its own now


def test_the_note_comes_from_a_process_too(service):
    *_, kept = notes_of_failure(service, texts(WORDS), labeller(service), "w11", num_proc=2)
    stored = int(kept.split()[1])
    assert stored >= 5
    fixed = labeller(service, suffix=" ")
    assert service.bill("map", texts(WORDS), fixed, **offered(kept)) == 12 - stored


def test_nothing_is_offered_if_nothing_is_stored(service):
    assert "reuse=" not in notes_of_failure(service, texts(WORDS), labeller(service), "w0")[-1]


def test_reuse_without_an_edit_resumes_and_still_serves_the_edit(service):
    paste = offered(notes_of_failure(service, texts(WORDS), labeller(service))[-1])
    assert service.bill("map", texts(WORDS), labeller(service), **paste) == 3
    assert service.bill("map", texts(WORDS), labeller(service, suffix=" "), **paste) == 0


def test_an_unknown_key_lists_the_stored_ones(service):
    with pytest.raises(ValueError, match="It has none in this store"):
        fp.datasets.map(texts(WORDS), labeller(service), reuse="abc")
    key = offered(notes_of_failure(service, texts(WORDS), labeller(service))[-1])["reuse"]
    with pytest.raises(ValueError, match=rf'stored keys are "{key}" \(9 rows\)$'):
        fp.datasets.map(texts(WORDS), labeller(service, suffix=" "), reuse=key[:-1])
    assert service.count == 9


def test_reuse_that_is_left_through_a_further_edit_raises(service):
    rows = texts(WORDS)
    paste = offered(notes_of_failure(service, rows, labeller(service))[-1])
    service.bill("map", rows, labeller(service, suffix=" "), **paste)
    with pytest.raises(ValueError, match="has passed its rows") as raised:
        fp.datasets.map(rows, labeller(service, suffix="!"), **paste)
    assert service.bill("map", rows, labeller(service, suffix="!")) == 12
    paste = offered(str(raised.value))
    assert service.bill("map", rows, labeller(service, suffix="  "), **paste) == 0


def test_a_maps_rows_do_not_pass_to_a_filter(service):
    paste = offered(notes_of_failure(service, texts(WORDS), labeller(service))[-1])
    with pytest.raises(ValueError, match="other options"):
        fp.datasets.filter(texts(WORDS), labeller(service), **paste)


def test_reuse_serves_every_split(service):
    splits = DatasetDict(empty=texts([]), train=texts(WORDS[:6]), test=texts(WORDS[6:]))
    paste = offered(notes_of_failure(service, splits, labeller(service))[-1])
    fixed = labeller(service, suffix=" ")
    result = fp.datasets.map(splits, fixed, **paste)
    assert service.count == 12
    for name in ("train", "test"):
        assert_alike(result[name], by_library("map", splits[name], fixed))


def test_the_offer_for_a_function_with_state_is_complete(service):
    def edited(suffix):
        last = {}

        def label(row):
            last["reply"] = service.ask(row["text"]) + suffix.strip()
            return {"label": last["reply"]}

        return label

    paste = offered(notes_of_failure(service, texts(WORDS), edited(""))[-1])
    assert paste["stateless"]
    assert service.bill("map", texts(WORDS), edited(" "), **paste) == 3


def slow(service, suffix):
    def label(row):
        time.sleep(0.01)
        return {"label": service.ask(row["text"]) + suffix.strip()}

    return label


def test_dear_rows_are_announced_before_they_are_computed_again(service, monkeypatch, capsys):
    monkeypatch.setattr(earlier, "DEAR_SECONDS", 0.05)
    service.bill("map", texts(WORDS[:10]), slow(service, ""))
    service.bill("map", texts(["new", *WORDS[:10]]), slow(service, ""))
    service.bill("map", texts(["other"]), slow(service, "  "))
    assert "compute again" not in capsys.readouterr().err
    notes_of_failure(service, texts(WORDS), slow(service, " "), "w0")
    (line,) = (line for line in capsys.readouterr().err.splitlines() if "compute again" in line)
    assert re.search(r"compute again 10 rows that took \d+ s under an earlier key \(.*suffix", line)
    assert service.bill("map", texts(WORDS), slow(service, " "), **offered(line)) == 2
    assert "compute again" not in capsys.readouterr().err


def test_dear_rows_are_announced_after_many_small_trials(service, monkeypatch, capsys):
    monkeypatch.setattr(earlier, "DEAR_SECONDS", 0.1)
    service.bill("map", texts(WORDS), slow(service, ""))
    for trial in range(1, 5):
        fp.datasets.map(texts(["trial"]), slow(service, " " * trial))
    notes_of_failure(service, texts(WORDS), slow(service, "!"), "w0")
    assert "compute again 12 rows" in capsys.readouterr().err


def test_a_sweep_over_a_cheap_function_is_silent(service, capsys):
    for suffix in "abc":
        assert service.bill("map", texts(WORDS), labeller(service, suffix=suffix)) == 12
    assert "fingerprint:" not in capsys.readouterr().err
