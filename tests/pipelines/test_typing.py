from support import python, write

PROGRAM = """
from collections.abc import Iterator
from typing import assert_type
import fingerprint as fp

@fp.cached(ignore=["workers"])
def load(path: str, workers: int = 1) -> list[int]: return []

@fp.cache_key
async def fetch(n: int) -> str: return ""

@fp.cached
def lines(path: str) -> Iterator[str]: yield path

def double(n: int) -> int: return 2 * n

class Loader:
    @fp.cached
    def size(self, path: str) -> int: return 0

async def main() -> None:
    assert_type(load("a"), list[int])
    assert_type(load.why("a", workers=2), fp.Diff)
    assert_type(lines.refresh("a"), Iterator[str])
    assert_type(await fetch(1), str)
    assert_type(Loader().size.refresh("a"), int)
    assert_type(fp.cached(double, store="here")(1), int)
    assert_type(fp.pin([1]), list[int])
    load(1)  # type: ignore[arg-type]
    fetch.key()  # type: ignore[call-arg]
    Loader().size(1)  # type: ignore[arg-type]
"""


def test_type_checkers_see_the_signatures(here):
    write(PROGRAM)
    (here / "mypy.ini").write_text(
        "[mypy]\nstrict = true\n[mypy-datasets.*,numpy.*,pandas.*,pyarrow.*]\nfollow_imports = skip"
    )
    assert "no issues" in python("-m", "mypy", "main.py").stdout
