import json
import re

import pytest
from hypothesis import given

import fingerprint as fp
from strategies import values


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("snapshots") / "saved.json"


def through(file, obj, **options):
    fp.snapshot(obj).save(file, **options)
    return fp.Snapshot.load(file)


@given(values, values)
def test_a_saved_snapshot_explains_as_a_live_one_does(file, first, second):
    assert through(file, first).key == fp.hash_object(first)
    assert fp.diff(through(file, first, values=True), second) == fp.diff(first, second)


def step_with(token):
    settings = {"token": token, token: 1, "raw": token.encode(), "n": 7, "split": re.compile("a|b")}
    return lambda: (settings, "literal-in-code")


def test_text_is_saved_only_on_request(file):
    saved = through(file, step_with("sk-one"))
    assert not re.search("sk-one|literal-in-code", file.read_text())
    assert "a|b" in file.read_text()
    found = fp.diff(saved, step_with("sk-two"))
    assert "<lambda> → settings['token']   text changed" in re.sub(" {3,}", "   ", str(found))
    assert "--values" in str(found)
    found = fp.diff(through(file, step_with("sk-one"), values=True), step_with("sk-two"))
    assert "'sk-one' → 'sk-two'" in str(found)
    assert "literal-in-code" in file.read_text()
    assert not found.notes


def test_a_snapshot_does_not_follow_later_changes():
    rows = list(range(3000))
    saved = fp.snapshot(rows)
    rows[5] = 0
    assert [change.path for change in fp.diff(saved, rows)] == ["obj[5]"]


@pytest.mark.parametrize("shape", [(1_000_000,), (1000, 1000), (100, 100, 100), (10,) * 5])
def test_a_snapshot_of_a_huge_list_is_small(file, shape):
    def filled(size, *rest):
        return [filled(*rest) for _ in range(size)] if rest else list(range(size))

    rows = filled(*shape)
    through(file, lambda: rows)
    assert file.stat().st_size < 100_000


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_a_file_saved_again_reads_the_same(file, encoding):
    key = through(file, {"é": 1}).key
    text = json.dumps(json.loads(file.read_text()), indent=1, ensure_ascii=False)
    file.write_text(text, encoding, newline="\r\n")
    assert fp.Snapshot.load(file).key == key


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text[:-20], "truncated"),
        (lambda text: "", "empty"),
        (lambda text: "key,name\n", "not JSON"),
        (lambda text: "[" * 200_000, "not JSON"),
        (lambda text: '{"a": 1}', "other JSON"),
        (lambda text: text.replace('"version":1', '"version":2'), "newer"),
        (lambda text: text.replace('"parts":[1]', '"parts":[9]'), "damaged"),
        (lambda text: text + " " * (64 << 20), "64 MiB"),
    ],
)
def test_a_bad_file_gets_one_line(file, spoil, cause):
    through(file, [[1]])
    file.write_text(spoil(file.read_text()))
    with pytest.raises(ValueError, match=f"^{re.escape(str(file))}: .*{cause}.*$"):
        fp.Snapshot.load(file)
