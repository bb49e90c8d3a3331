"""A function that imports by a computed name counts by its project's files, each compiled once."""

import shutil

from support import python, write

PROGRAM = """
import importlib, sys
import fingerprint as fp

compiled = []
sys.addaudithook(lambda event, args: event == "compile" and compiled.append(args[0]))

@fp.cached
def size(name):
    return importlib.import_module(name).SIZE

size("used")
print(size.key("used"), sum(str(source).startswith("b'UNUSED") for source in compiled))
## used.py
SIZE = 1
## unused.py
UNUSED = <<1 ~ 2>>
"""


def test_only_new_content_is_compiled(here):
    write(PROGRAM, "first")
    key, compiled = python("first/main.py").stdout.split()
    assert compiled == "1"
    assert python("first/main.py").stdout.split() == [key, "0"]

    shutil.copytree("first", "checkout")
    assert python("checkout/main.py").stdout.split() == [key, "0"]

    write(PROGRAM, "first", side=1)
    edited, compiled = python("first/main.py").stdout.split()
    assert edited != key
    assert compiled == "1"
