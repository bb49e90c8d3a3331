"""A row is reused only while the files that it read and wrote are as they were."""

import functools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import datasets
import pytest
from datasets import Dataset
from probes import WORDS, segment_entries, texts

import fingerprint as fp
import fingerprint.datasets

pytestmark = pytest.mark.filterwarnings("error::fingerprint.CacheWarning")


def test_an_image_is_followed_to_its_file(here, probe):
    from PIL import Image

    def shade(row):
        probe("")
        return {"shade": row["image"].getpixel((0, 0)), "small": row["image"].resize((1, 1))}

    rows = Dataset.from_dict({"image": ["a.png", "b.png"]}).cast_column("image", datasets.Image())
    Image.new("L", (2, 2), 1).save("a.png")
    for value in (2, 3):
        Image.new("L", (2, 2), value).save("b.png")
        result = fp.datasets.map(rows, shade)
    assert (result["shade"][:], probe.count) == ([1, 3], 3)
    assert result.data.table.equals(rows.map(shade).data.table)


@pytest.mark.parametrize("options", [{}, {"num_proc": 2}, {"executor": "threads"}])
def test_an_edited_file_reruns_the_row_that_read_it(options, here, probe):
    def read(row):
        probe(row["text"])
        return {"content": Path(f"{row['text']}.txt").read_text()}

    for word in WORDS:
        Path(f"{word}.txt").write_text(word)
    with ThreadPoolExecutor(2) as pool:
        options = {name: pool if value == "threads" else value for name, value in options.items()}
        for word, content, count in [("w0", "w0", 12), ("w7", "new", 13), ("w2", "newer", 14)]:
            Path(f"{word}.txt").write_text(content)
            result = fp.datasets.map(texts(WORDS), read, **options)
            assert result["content"][:] == [Path(f"{w}.txt").read_text() for w in WORDS]
            assert probe.count == count


def test_a_file_that_is_read_once_for_all_rows_reruns_them_all(here):
    program = compile(
        "table = None\n"
        "def look_up(row):\n"
        "    global table\n"
        "    if table is None:\n"
        "        table = open('table').read()\n"
        "    return {'found': table}",
        str(here / "program.py"),
        "exec",
    )
    for content in ("old", "new"):
        Path("table").write_text(content)
        names = {"__name__": "program"}
        exec(program, names)
        assert fp.datasets.map(texts(WORDS), names["look_up"])["found"][:] == [content] * 12


@pytest.mark.parametrize("options", [{}, {"num_proc": 1}, {"batched": True, "batch_size": 1}])
def test_the_last_row_to_write_a_file_wins(options, here, probe):
    def export(name, text):
        probe(text)
        Path(f"{name}.txt").write_text(text)
        return f"{name}.txt"

    def one(row):
        return {"path": export(row["name"], row["text"])}

    def many(batch):
        return {"path": list(map(export, batch["name"], batch["text"]))}

    for first, computed in [("first", 4), ("edited", 6), ("edited", 6)]:
        rows = Dataset.from_dict({"name": list("abac"), "text": [first, "b", "latest", "c"]})
        fp.datasets.map(rows, many if options.get("batched") else one, **options)
        assert (Path("a.txt").read_text(), probe.count) == ("latest", computed)


LOOKS = {
    "content": lambda: Path("out/a").read_text() if Path("out/a").exists() else "",
    "listing": lambda: " ".join(os.listdir("out")),
    "glob": lambda: " ".join(path.name for path in Path("out").glob("*")),
    "absolute": lambda: str(os.path.isfile(os.path.abspath("out/a"))),
}


@pytest.mark.parametrize("look", LOOKS.values(), ids=LOOKS)
def test_a_stored_row_sees_what_a_new_row_before_it_writes(look, here):
    def visit(row):
        if row["text"] == "write":
            Path("out/a").write_text("a")
            return {"seen": "nothing"}
        return {"seen": look()}

    os.mkdir("out")
    before = fp.datasets.map(texts(["look"]), visit)["seen"][0]
    after = fp.datasets.map(texts(["write", "look"]), visit)["seen"][1]
    assert before != after == look()


def test_a_stored_row_sees_that_a_new_row_removes_its_folder(here):
    def visit(row):
        if row["text"] == "remove":
            shutil.rmtree("out")
            return {"seen": False}
        return {"seen": os.path.exists("out/a")}

    os.mkdir("out")
    Path("out/a").touch()
    assert fp.datasets.map(texts(["look"]), visit)["seen"][:] == [True]
    assert fp.datasets.map(texts(["remove", "look"]), visit)["seen"][:] == [False, False]


def test_rows_that_write_their_own_files_leave_each_other_alone(here, probe):
    def export(row):
        probe(row["text"])
        os.makedirs("out", exist_ok=True)
        return {"size": Path("out", row["text"]).write_text(row["text"])}

    for words in ("bc", "abc"):
        fp.datasets.map(texts(words), export)
    assert probe.count == 3


def test_a_file_that_a_memo_wrote_is_needed_by_each_row_that_uses_it(here, probe):
    def make():
        @functools.cache
        def fetch(name):
            Path(name).write_text(name)
            return name

        def locate(row):
            probe("")
            return {"path": fetch(row["text"])}

        return locate

    rows = Dataset.from_dict({"text": ["a", "a"], "question": [1, 2]})
    fp.datasets.map(rows, make())
    fp.datasets.map(rows.select([1, 0]), make())
    assert probe.count == 2
    os.remove("a")
    fp.datasets.map(rows.select([1]), make())
    assert Path("a").read_text() == "a"


@pytest.mark.parametrize("options", [{}, {"num_proc": 1}, {"executor": "threads"}])
def test_what_a_memo_read_counts_for_later_rows_and_is_stored_once(options, here, store):
    def make():
        @functools.cache
        def load(name):
            return Path(name).read_text()

        return lambda row: {"content": load(row["text"])}

    names = [f"document-{n}" for n in range(100)]
    for name in names:
        Path(name).write_text("old")
    with ThreadPoolExecutor(2) as pool:
        options = {name: pool if value == "threads" else value for name, value in options.items()}
        fp.datasets.map(texts(names * 2), make(), **options)
        stored = b"".join(entry.read_bytes() for entry in segment_entries(store))
        assert stored.count(b"document-0") < 20
        Path(names[0]).write_text("new")
        result = fp.datasets.map(texts(names * 2), make(), **options)
    assert result["content"][:] == (["new"] + ["old"] * 99) * 2
