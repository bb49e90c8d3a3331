import os
import shutil
from pathlib import Path

import pytest

import fingerprint as fp
from support import write


def key(path):
    return fp.hash_object(fp.File(path))


@pytest.fixture
def data(here):
    write("## data/a.txt\none\n## data/sub/b.txt\ntwo\n## data/c.csv\nthree\n")
    return here / "data"


@pytest.mark.parametrize("below", ["", "/a.txt", "/*.txt", "/**/*.txt"])
def test_content_counts_and_location_does_not(data, below):
    before = key(f"data{below}")
    shutil.move(data, "elsewhere")
    os.utime("elsewhere/a.txt", (0, 0))
    assert key(f"elsewhere{below}") == before
    Path("elsewhere/a.txt").write_text("One\n")
    os.utime("elsewhere/a.txt", (0, 0))
    assert key(f"elsewhere{below}") != before


def test_names_below_count(data):
    before = key("data"), key("data/*.txt"), key("data/a.txt")
    (data / "a.txt").rename(data / "z.txt")
    assert key("data") != before[0]
    assert key("data/*.txt") != before[1]
    assert key("data/z.txt") == before[2]


def test_a_glob_sees_only_its_matches(data):
    before = key("data/*.txt")
    (data / "c.csv").write_text("changed")
    assert key("data/*.txt") == before


def test_a_name_that_looks_like_a_glob_is_a_name(here):
    Path("a[1].txt").write_text("x")
    Path("a1.txt").write_text("y")
    assert key("a[1].txt") != key("a1.txt")


def test_links_are_followed_but_not_round_a_loop(data, here):
    write("## outside/x.txt\none\n")
    (data / "link").symlink_to(here / "outside")
    (data / "loop").symlink_to(data)
    before = key("data")
    Path("outside/x.txt").write_text("two")
    assert key("data") != before


def test_no_match_is_an_error(here):
    with pytest.raises(FileNotFoundError, match=r"no file matches 'data/\*.txt'"):
        key("data/*.txt")


def test_a_pipe_is_refused_and_not_read(here):
    os.mkfifo("pipe")
    with pytest.raises(fp.UnhashableError, match="not a regular file"):
        key("pipe")


def test_a_file_is_a_path(data):
    assert Path(fp.File("data/a.txt")).read_text() == "one\n"


def test_a_bare_path_is_only_its_name(data):
    before = fp.hash_object(data / "a.txt")
    (data / "a.txt").write_text("changed")
    assert before == fp.hash_object(data / "a.txt") != fp.hash_object(data / "c.csv")


def test_a_subclass_adds_its_attributes(data):
    class Table(fp.File):
        def __init__(self, path, separator):
            super().__init__(path)
            self.separator = separator

    assert fp.hash_object(Table("data/c.csv", ",")) != fp.hash_object(Table("data/c.csv", ";"))
