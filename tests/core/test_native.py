"""Running hashes and memory maps count by what they hold."""

import pytest

from support import assert_as_uncached, edit_tests, python

PRELUDE = "import hashlib, hmac, mmap\npage = mmap.mmap(-1, 4)\n"
SAME = {
    "fed in pieces": "obj = hashlib.sha256(b'a<<b ~>>')\n<<~ obj.update(b'b')>>",
    "map sliced": "obj = page\n<<~ page[:2]>>",
}
DIFFER = {
    "algorithm": "obj = hashlib.<<sha256 ~ sha3_256>>()",
    "data": "obj = hashlib.md5(b'<<a ~ b>>')",
    "data, with no fixed length": "obj = hashlib.shake_128(b'<<a ~ b>>')",
    "salt": "obj = hashlib.blake2b(salt=b'<<a ~ b>>')",
    "key": "obj = hmac.new(b'<<a ~ b>>', digestmod='sha256')",
    "map's content": "obj = page\npage[0] = <<1 ~ 2>>",
    "map's position": "obj = page\npage.seek(<<1 ~ 2>>)",
}
test_same, test_differ, test_processes = edit_tests(SAME, DIFFER, PRELUDE)


@pytest.mark.parametrize(
    ("made", "write", "read"),
    [("hashlib.md5()", "update", "digest()"), ("page", "write", "tell()")],
)
def test_no_write_to_one_is_lost(made, write, read):
    calls = f"target = {made}\nadd = fp.cached(lambda data: target.{write}(data))\n"
    assert_as_uncached(PRELUDE + calls + f"add(b'a'), add(b'a'), show(target.{read})")


def test_a_module_of_the_project_may_have_the_name_of_a_library(here):
    classes = {"Stemmer": "Stemmer", "ahocorasick": "Automaton", "throttler": "Throttler"}
    program = "import fingerprint as fp\n"
    for module, name in classes.items():
        (here / f"{module}.py").write_text(f"class {name}:\n    def __init__(self, n): self.n = n")
        program += f"from {module} import {name}\n"
        program += f"print(len({{fp.hash_object({name}(n)) for n in (1, 2, 2)}}))\n"
    assert python("-c", program).stdout.split() == ["2", "2", "2"]
