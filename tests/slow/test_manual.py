"""The examples in the README and the manual run, and print what they say."""

import re
import shlex

import pytest

import fingerprint as fp
from support import ROOT, cli, python

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
TUTORIAL = ROOT / "docs/tutorial.md"


def without_keys(text):
    """Those of code differ between Pythons, and its line numbers with each edit of a page."""
    text = re.sub(r"\w{4}…\w\w|[0-9a-f]{32}", "KEY", text)
    return re.sub(r"\.py:\d+", ".py", text)


def run_examples(page, folder):
    code, output = zip(*EXAMPLE.findall(page.read_text("utf-8")), strict=True)
    (folder / "example.py").write_text("\n".join(code), "utf-8")
    assert without_keys(python("example.py").stdout) == without_keys("".join(output))


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page != TUTORIAL and EXAMPLE.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_examples(page, here):
    run_examples(page, here)


def test_the_tutorial_and_its_commands(here):
    run_examples(TUTORIAL, here)
    printed = {}
    for line in re.findall(r"^fingerprint (cache .*)", TUTORIAL.read_text("utf-8"), re.MULTILINE):
        arguments = shlex.split(line, comments=True)
        done = cli(*arguments)
        assert done.stderr == "", line
        printed[arguments[1]] = done.stdout
    assert "measure" in printed["stats"]
    assert "clean" in printed["why"]
    assert "corpus/assert.txt" in printed["inputs"]
    assert "Removed 0 entries" in printed["prune"]


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            assert anchor in anchors(target)


def test_the_readme_lists_every_page():
    text = (ROOT / "README.md").read_text("utf-8")
    links = [page.relative_to(ROOT).as_posix() for page in PAGES[1:]]
    assert [link for link in links if f"]({link}) |" not in text] == []


def test_every_public_name_is_in_the_api_page():
    text = (ROOT / "docs/api.md").read_text("utf-8")
    names = [*fp.__all__, *(f"datasets.{name}" for name in fp.datasets.__all__)]
    assert [name for name in names if f"`{name}" not in text] == []


def test_every_variable_is_in_the_api_page():
    text = (ROOT / "docs/api.md").read_text("utf-8")
    source = "".join(file.read_text("utf-8") for file in (ROOT / "src").rglob("*.py"))
    variable = re.compile(r"FINGERPRINT_[A-Z_]+")
    assert set(variable.findall(source)) == set(variable.findall(text))
