"""`shard=` gives one contiguous part of a result, and leaves the whole step nothing to compute."""

import os

import pytest
from datasets import concatenate_datasets
from probes import BATCHED, ROWWISE, assert_alike, numbering, texts

import fingerprint as fp
import fingerprint.datasets

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")
REPEATING = list("abcabcdeaab")
INDEXED = {"with_indices": True}


def labelling(step, batched, probe):
    def answer(text, *index):
        probe(text)
        return f"{text}{index}" if step == "map" else (ord(text) + sum(index)) % 3 > 0

    def label(given, *index):
        found = (
            list(map(answer, given["text"], *index)) if batched else answer(given["text"], *index)
        )
        return {"label": found} if step == "map" else found

    return label


@pytest.mark.parametrize("disabled", [False, True], ids=["cached", "disabled"])
@pytest.mark.parametrize("step", ["map", "filter"])
@pytest.mark.parametrize(
    "options",
    [{}, INDEXED, BATCHED, BATCHED | INDEXED, ROWWISE, BATCHED | {"drop_last_batch": True}],
    ids=lambda options: "+".join(options) or "plain",
)
def test_the_parts_of_a_step_make_the_whole(step, options, disabled, probe, monkeypatch):
    if step == "filter" and "drop_last_batch" in options:  # which a filter does not take
        options = {"batched": True, "batch_size": None}
    if disabled:
        monkeypatch.setenv("FINGERPRINT_DISABLE", "1")
    rows, ours = texts(REPEATING).shuffle(seed=1), getattr(fp.datasets, step)
    label = labelling(step, options.get("batched"), probe)
    theirs = {name: value for name, value in options.items() if name != "rowwise"}
    expected = getattr(rows, step)(label, **theirs)
    once = probe.count
    parts = [ours(rows, label, shard=(index, 3), **options) for index in (2, 0, 1)]
    assert [row for n in (1, 2, 0) for row in parts[n]] == list(expected)
    assert probe.count == 2 * once
    assert_alike(ours(rows, label, **options), expected)
    assert probe.count == (2 + disabled) * once


@pytest.mark.parametrize("disabled", ["", "1"])
def test_a_step_may_have_fewer_rows_than_parts(disabled, probe, monkeypatch):
    monkeypatch.setenv("FINGERPRINT_DISABLE", disabled)
    rows, label = texts("aa"), labelling("map", False, probe)
    parts = [fp.datasets.map(rows, label, shard=(index, 4), **INDEXED) for index in range(4)]
    assert list(map(len, parts)) == [1, 1, 0, 0]
    assert_alike(concatenate_datasets(parts), rows.map(label, **INDEXED))


def test_a_part_reuses_the_rows_of_the_whole_and_of_other_cuts(probe):
    rows, label = texts(REPEATING), labelling("map", False, probe)
    fp.datasets.map(rows, label, shard=(0, 2))
    assert fp.datasets.map(rows, label, shard=(1, 3))["text"][:] == REPEATING[4:8]
    assert probe.count == 8
    fp.datasets.map(rows, label)
    assert fp.datasets.map(rows, label, shard=(4, 5))["text"][:] == REPEATING[9:]
    assert probe.count == 11


def test_a_part_may_have_processes_of_its_own(probe):
    rows, label = texts(REPEATING), labelling("map", False, probe)
    parts = [fp.datasets.map(rows, label, shard=(n, 2), num_proc=2, **INDEXED) for n in (0, 1)]
    assert_alike(concatenate_datasets(parts), fp.datasets.map(rows, label, **INDEXED))
    assert probe.count == 11


@pytest.mark.parametrize("disabled", [False, True], ids=["cached", "disabled"])
@pytest.mark.parametrize("count", [3, 20])
@pytest.mark.parametrize("options", [{}, {"batch_size": 4}, {"batch_size": 4, "rowwise": True}])
def test_the_parts_of_a_list_make_the_whole(options, count, disabled, probe, monkeypatch):
    if disabled:
        monkeypatch.setenv("FINGERPRINT_DISABLE", "1")

    def one(text):
        probe(text)
        return text.upper()

    function = (lambda batch: list(map(one, batch))) if options else one
    expected, found = [text.upper() for text in REPEATING], []
    for index in range(count):
        mapping = fp.imap if index % 2 else fp.map
        found += mapping(function, iter(REPEATING), shard=(index, count), **options)
    assert (found, probe.count) == (expected, 11)
    assert fp.map(function, REPEATING, **options) == expected
    assert probe.count == 11 * (1 + disabled)


def test_copies_in_different_parts_keep_their_own_results():
    def sample(item):
        return {"sample": os.urandom(8).hex()}

    parts = [fp.map(sample, "aaaa", shard=(index, 2)) for index in (0, 1)]
    assert parts[0] != parts[1]
    assert fp.map(sample, "aaaa") == parts[0] + parts[1]
    parts = [list(fp.datasets.map(texts("aaaa"), sample, shard=(index, 2))) for index in (0, 1)]
    assert parts[0] != parts[1]
    assert list(fp.datasets.map(texts("aaaa"), sample)) == parts[0] + parts[1]


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_function_with_state_cannot_be_cut_up(is_stored):
    def of_a_list(rows, function, **options):
        return fp.map(function, list(rows), **options)

    rows = texts("abcd")
    for run in (fp.datasets.map, of_a_list):
        if is_stored:
            run(rows, numbering())
        for index in (0, 1):
            with pytest.raises(ValueError, match=r"shard= needs .* that can run in any order"):
                run(rows, numbering(), shard=(index, 2))
        assert len(run(rows, numbering(), shard=(1, 2), stateless=True)) == 2


@pytest.mark.parametrize("shard", [(2, 2), (-1, 2), (0, 0), 1, ("0", "2"), (0, 1, 2)])
def test_a_bad_shard_is_refused(shard):
    with pytest.raises((TypeError, ValueError), match="shard="):
        fp.map(abs, [1], shard=shard)


def test_hosts_share_their_parts_through_a_bucket(bucket, probe, tmp_path, monkeypatch):
    rows, label = texts(REPEATING), labelling("map", False, probe)

    def on_host(name, **options):
        monkeypatch.setenv("FINGERPRINT_STORE", str(tmp_path / name))
        step = fp.datasets.map(rows, label, store=bucket, **options)
        return list(step), fp.map(label, list(rows), store=bucket, **options)

    parts = [on_host(f"host{index}", shard=(index, 3)) for index in range(3)]
    assert on_host("new") == tuple([row for part in parts for row in part[n]] for n in (0, 1))
    assert probe.count == 22
