"""Prints what the project requires with the extras that are named, one requirement to a line.

With --oldest, the project's own dependencies are as old as it allows.
"""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]


def required_by(extra):
    for requirement in project["optional-dependencies"].get(extra, []):
        if own := re.fullmatch(rf"{project['name']}\[(.*)\]", requirement):
            for other in own[1].split(","):
                yield from required_by(other.strip())
        else:
            yield requirement


for requirement in project["dependencies"]:
    print(requirement.replace(">=", "==") if "--oldest" in sys.argv else requirement)
for extra in sys.argv[1:]:
    for requirement in required_by(extra):
        print(requirement)
