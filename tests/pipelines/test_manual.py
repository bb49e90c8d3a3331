"""The examples in the README and the manual run, and print what they say."""

import re
import shutil

import pytest

import fingerprint as fp
from support import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


def without_keys(text):
    """Those of code differ between Pythons."""
    return re.sub(r"\w{4}…\w\w", "KEY", text)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples(page, here):
    shutil.copy(ROOT / "README.md", here)
    code, output = zip(*EXAMPLE.findall(page.read_text("utf-8")), strict=True)
    (here / "example.py").write_text("\n".join(code), "utf-8")
    assert without_keys(python("example.py").stdout) == without_keys("".join(output))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_every_public_name_is_in_the_api_page():
    text = (ROOT / "docs/api.md").read_text("utf-8")
    assert [name for name in fp.__all__ if f"`{name}" not in text] == []
