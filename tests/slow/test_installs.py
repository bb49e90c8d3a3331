"""The line between project and library, on packages that pip really installed."""

import zipfile
from pathlib import Path

import pytest

import fingerprint as fp
from support import cli, python, write

USER = """
import sys, fingerprint as fp
if len(sys.argv) > 1: fp.treat_as("textlib", sys.argv[1])
def lazy():
    import textlib
    return textlib.clean
first = fp.hash_object(lazy)
from textlib import clean
assert fp.hash_object(lazy) == first
print(first + fp.hash_object(lambda: clean))
"""


def install(body, version="1.0", from_path=False):
    info = f"text_tools-{version}.dist-info"
    wheel = Path(f"text_tools-{version}-py3-none-any.whl")
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("textlib/__init__.py", f"def clean(): return {body}\n")
        archive.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: text-tools\nVersion: {version}\n"
        )
        archive.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr(f"{info}/RECORD", f"textlib/__init__.py,sha256={body},1\n")
    site = Path(f"site-{body}-{version}").absolute()
    source = [f"./{wheel}"] if from_path else ["--find-links", ".", f"text-tools=={version}"]
    python("-m", "pip", "install", "--no-index", "--target", site, *source)
    return site


def key(site, *arguments):
    return python("-c", USER, *arguments, PYTHONPATH=site).stdout


def test_a_library_counts_by_version_and_not_by_source(here):
    one, edited, newer = install(1), install(2), install(1, "1.1")
    assert key(one) == key(edited) != key(newer)
    assert key(one, "project") == key(newer, "project") != key(edited, "project")
    cli("snapshot", "textlib:clean", "-o", "old.json", PYTHONPATH=one)
    assert (
        "text-tools 1.0 → 1.1" in cli("diff", "old.json", "textlib:clean", PYTHONPATH=newer).stdout
    )


def test_a_reinstall_from_a_path_counts(here):
    one, edited = install(1, from_path=True), install(2, from_path=True)
    moved = one.rename(here / "moved")
    assert key(moved) == key(install(1, from_path=True)) != key(edited)


def test_an_editable_install_is_project_code(here):
    one, edited = install(1), install(2)
    for site in (one, edited):
        link = '{"url": "file:///src", "dir_info": {"editable": true}}'
        (site / "text_tools-1.0.dist-info/direct_url.json").write_text(link)
    assert key(one) != key(edited)


def test_source_beside_its_egg_info_is_project_code_until_moved(here):
    for n in "12":
        write(
            f"## {n}/textlib.py\ndef clean(): return {n}\n## {n}/textlib.egg-info/PKG-INFO\nName: textlib\nVersion: 1\n"
        )
    assert key("1") != key("2")
    assert key("1", "library") == key("2", "library")


def test_a_module_named_like_the_standard_library_is_project_code(here):
    keys = set()
    for n in "12":
        write(f"def clean(): return {n}", first="colorsys.py")
        keys.add(cli("hash", "colorsys:clean").stdout)
    assert len(keys) == 2


def test_treat_as_checks_its_arguments():
    with pytest.raises(ValueError, match='"project" or "library"'):
        fp.treat_as("textlib", "mine")
    with pytest.raises(ValueError, match="the name that imports it"):
        fp.treat_as("text-tools", "project")
