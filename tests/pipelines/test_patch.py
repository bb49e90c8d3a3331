"""Under `patch()`, a program does what it does with the library alone."""

import contextlib
import logging
import os
import random
import sqlite3
import tempfile
import warnings
from pathlib import Path

import datasets
import numpy as np
import pytest
from datasets import Dataset, DatasetDict

import fingerprint as fp
import fingerprint.datasets


@pytest.fixture(autouse=True)
def library_cache(here, monkeypatch):
    """The library keeps its own cache in the working directory."""
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", "library")


@pytest.fixture
def events(caplog):
    """Gives the hits and misses since it was last called."""
    caplog.set_level(logging.INFO, "fingerprint")

    def take():
        words = [message.split()[0] for message in caplog.messages]
        caplog.clear()
        return [word for word in words if word in ("hit", "miss")]

    return take


def numbers():
    return Dataset.from_dict({"n": [1, 2, 3, 4]})


def on_disk():
    if not os.path.exists("saved"):
        numbers().save_to_disk("saved")
    return datasets.load_from_disk("saved")


def square(row):
    return {"square": row["n"] ** 2}


def draw(row):
    return {"drawn": random.randrange(10**9)}


def two_launches(program, context):
    """What a program returns, twice in one new folder."""
    with contextlib.chdir(tempfile.mkdtemp(dir=".")), context, warnings.catch_warnings():
        warnings.simplefilter("ignore", fp.CacheWarning)
        return [program(), program()]


def assert_as_unpatched(program):
    expected = two_launches(program, contextlib.nullcontext())
    assert two_launches(program, fp.datasets.patch()) == expected


def sweep(source, function=draw, **options):
    """The rows for each seed, and the generators' next numbers."""
    found = []
    for seed in (1, 2, 1):
        random.seed(seed)
        np.random.seed(seed)
        found.append([source().map(function, **options)[:], random.random(), np.random.rand()])
    return found


SOURCES = {
    "in memory": numbers,
    "from a step in memory": lambda: numbers().map(square),
    "shuffled after a step": lambda: numbers().map(square).shuffle(seed=0),
    "filtered in memory": lambda: numbers().filter(lambda row: row["n"] > 1),
    "on disk": on_disk,
    "from a step on disk": lambda: on_disk().map(square),
    "formatted on disk": lambda: on_disk().with_format("python", columns=["n"]),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_a_random_step_runs_exactly_when_the_library_would_run_it(source):
    assert_as_unpatched(lambda: sweep(source))


def test_numpys_generator_and_one_that_the_library_hashes():
    assert_as_unpatched(lambda: sweep(numbers, lambda row: {"drawn": np.random.rand()}))
    choose = random.randrange  # a bound method, so the library's hash follows the seed
    assert_as_unpatched(lambda: sweep(on_disk, lambda row: {"drawn": choose(10**9)}))


def test_draws_in_worker_processes():
    def program():
        return sweep(numbers, lambda row: {"drawn": np.random.rand()}, num_proc=2)

    assert_as_unpatched(program)


def test_a_random_generator_function_runs_once_as_in_the_library():
    def rows():
        yield draw({})

    def program():
        random.seed(1)
        return [Dataset.from_generator(rows)[:], Dataset.from_generator(rows)[:], random.random()]

    assert_as_unpatched(program)


def test_a_hit_fills_a_list_and_advances_a_count(events):
    def program():
        rejected, calls = [], 0

        def keep(row):
            nonlocal calls
            calls += 1
            if row["n"] % 2:
                rejected.append(row["n"])
            return row["n"] % 2 == 0

        return [numbers().filter(keep)[:] for _ in range(2)], rejected, calls

    assert_as_unpatched(program)
    assert events()[-2:] == ["hit", "hit"]


def test_a_step_that_seeds_leaves_the_generator_as_its_run_would():
    def seeded(row):
        random.seed(row["n"])
        return draw(row)

    def program():
        numbers().map(seeded)
        numbers().map(seeded)  # this one leaves the generator as it found it
        random.seed(0)
        return numbers().map(seeded)[:], random.random()

    assert_as_unpatched(program)


def test_a_hit_leaves_a_memo_and_a_lazy_load_filled():
    def program():
        squares, lexicon = {}, None

        def remembering(row):
            n = row["n"]
            if n not in squares:
                squares[n] = n * n
            return {"square": squares[n]}

        def loading(row):
            nonlocal lexicon
            if lexicon is None:
                lexicon = {1: "one"}
            return {"word": lexicon.get(row["n"], "")}

        return numbers().map(remembering).map(loading)[:], squares, lexicon

    assert_as_unpatched(program)


def test_a_step_that_sets_a_variable_or_writes_a_file_does_so_again(monkeypatch):
    monkeypatch.setenv("LAST_ROW", "")

    def setting(row):
        os.environ["LAST_ROW"] = str(row["n"])
        return row

    def writing(row):
        with open("last.txt", "w") as file:
            file.write(str(row["n"]))
        return row

    def program():
        numbers().map(setting).map(writing)
        written = Path("last.txt").read_text()
        os.remove("last.txt")
        return os.environ.pop("LAST_ROW"), written

    assert_as_unpatched(program)


@pytest.mark.filterwarnings("ignore::fingerprint.CacheWarning")
def test_what_was_stored_on_looser_terms_is_not_served():
    def program(run):
        seen = []

        def noting(row):
            seen.append(row["n"])
            return row

        return run(numbers(), noting)[:], seen, run(numbers(), draw)[:]

    random.seed(1)
    program(fp.datasets.map)
    random.seed(2)
    expected = program(Dataset.map)
    random.seed(2)
    with fp.datasets.patch():
        assert program(Dataset.map) == expected


def test_a_step_with_no_key_goes_to_the_library_with_one_warning(events):
    db = sqlite3.connect(":memory:")

    def look_up(row):
        return {"found": db.execute("select ? + 1", [row["n"]]).fetchone()[0]}

    with contextlib.closing(db), fp.datasets.patch(), pytest.warns(fp.CacheWarning) as caught:
        splits = DatasetDict(train=numbers(), test=numbers()).map(look_up)
    assert splits["test"][:]["found"] == [2, 3, 4, 5]
    assert (len(caught), events()) == (1, [])
    assert "look_up" in str(caught[0].message) and "db" in str(caught[0].message)


def test_an_error_of_ours_in_the_function_is_the_programs_own(tally):
    def fail(row):
        tally()
        with contextlib.closing(sqlite3.connect(":memory:")) as db:
            fp.hash_object(db)

    with fp.datasets.patch(), pytest.raises(fp.UnhashableError):
        numbers().map(fail)
    assert tally.count == 1


@pytest.mark.parametrize("step", ["map", "filter"])
def test_a_named_cache_file_is_written_and_then_believed(step):
    functions = {"map": [square, draw], "filter": [lambda row: row["n"] > 2, lambda row: True]}

    def program():
        results = [
            getattr(numbers(), step)(f, cache_file_name="./own.arrow") for f in functions[step]
        ]
        return [result[:] for result in results], Dataset.from_file("own.arrow")[:]

    assert_as_unpatched(program)


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_a_new_fingerprint_names_the_result_and_the_librarys_file(source):
    def program():
        steps = [lambda row: {"m": 1}, lambda row: {"m": 2}]
        results = [source().map(step, new_fingerprint="mine") for step in steps]
        return [(result[:], result._fingerprint) for result in results]

    assert_as_unpatched(program)


@pytest.mark.parametrize("source", [numbers, on_disk])
def test_a_step_that_refuses_the_cache_runs_every_time(source, tally):
    def counted(row):
        tally()
        return row

    with fp.datasets.patch():
        for _ in range(2):
            source().map(counted, load_from_cache_file=False)
    assert tally.count == 8
    assert_as_unpatched(lambda: sweep(source, load_from_cache_file=False))


@pytest.mark.parametrize(
    "options",
    [
        {"new_fingerprint": "a/b"},
        {"new_fingerprint": "x" * 65},
        {"new_fingerprint": ""},
        {"keep_in_memory": True, "cache_file_name": "own.arrow"},
        {"num_proc": -1},
        {"remove_columns": ["absent"]},
        {"rowwise": True},
        {"store": "elsewhere"},
    ],
    ids=str,
)
def test_a_bad_option_gets_the_librarys_error_even_if_the_step_is_stored(options):
    def program():
        numbers().map(square)
        with pytest.raises((TypeError, ValueError)) as caught:
            numbers().map(square, **options)
        return repr(caught.value)

    assert_as_unpatched(program)


def test_cleanup_frees_the_librarys_files_and_says_how_to_free_ours():
    on_disk().map(square)
    with fp.datasets.patch():
        result = on_disk().map(square)
        with pytest.warns(fp.CacheWarning, match="fingerprint cache prune"):
            assert on_disk().cleanup_cache_files() == 1
        assert result.cleanup_cache_files() == 0
        assert result[:] == on_disk().map(square)[:]


def test_from_generator_is_routed_and_sees_the_file_that_it_reads(events):
    def lines(path):
        with open(path) as file:
            yield from ({"text": line} for line in file)

    def texts():
        return Dataset.from_generator(lines, gen_kwargs={"path": "corpus.txt"})[:]["text"]

    with fp.datasets.patch():
        Path("corpus.txt").write_text("old")
        assert [texts(), texts(), events()] == [["old"], ["old"], ["miss", "hit"]]
        Path("corpus.txt").write_text("new")
        assert [texts(), events()] == [["new"], ["miss"]]
        assert (
            fp.datasets.from_generator(lines, gen_kwargs={"path": "corpus.txt"})[0]["text"] == "new"
        )
        assert events() == ["hit"]


def test_the_patch_changes_no_key_and_leaves_nothing_behind():
    def prepare():
        return Dataset.from_generator, Dataset.map, Dataset.cleanup_cache_files, datasets.Dataset

    def keys():
        return [fp.hash_object(part) for part in (prepare, *prepare(), numbers().filter)]

    before, members = keys(), {name: getattr(Dataset, name) for name in vars(Dataset)}
    with fp.datasets.patch(), fp.datasets.patch():
        assert keys() == before
    assert {name: getattr(Dataset, name) for name in members} == members
    assert isinstance(vars(Dataset)["from_generator"], staticmethod)


def test_it_steps_aside_when_either_cache_is_turned_off(events, monkeypatch):
    with fp.datasets.patch():
        datasets.disable_caching()
        try:
            assert numbers().map(square).cache_files == []
        finally:
            datasets.enable_caching()
        monkeypatch.setenv("FINGERPRINT_DISABLE", "1")
        assert len(on_disk().map(square).cache_files) == 1
    assert events() == []
