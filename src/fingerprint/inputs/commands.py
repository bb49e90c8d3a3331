"""The files and variables that are named to a subprocess."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Callable
from typing import Any

from ..rules.files import root_of
from .callers import Caller
from .context import is_folder, working_directory
from .events import APPENDED, FILE, GLOB, GUESSED, LISTING, NAMED, READ, VARIABLE
from .measures import matches
from .places import is_below, normal
from .reporting import Reporter, observed

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
# That a word names no file counts if it looks like this. It may be a secret all the same.
_FILE_NAME = re.compile(r"([A-Za-z]:)?[\w./\\-]{1,200}\.[A-Za-z]\w{0,10}")
_PATTERN = re.compile(r"[\w./\\*?\[\]-]+")
_VARIABLE = re.compile(r"%(\w+)%" if os.name == "nt" else r"\$\{?([A-Za-z_]\w*)")
_WINDOWS_WORD = re.compile(r'(?:"[^"]*"|[^\s"])+')
_WINDOWS_SHELL = re.compile(r'.*?\bcmd(?:\.exe)?"? /c "?(.*?)"?', re.IGNORECASE | re.DOTALL)


def _started(reporter: Reporter, program: Any, arguments: Any, cwd: Any, environment: Any) -> None:
    if os.name == "nt" and isinstance(arguments, str):  # the whole command line
        if shell := _WINDOWS_SHELL.fullmatch(arguments):
            _script(reporter, shell[1], os.fsdecode(cwd or ""))
            return
        arguments = [word.replace('"', "") for word in _WINDOWS_WORD.findall(arguments)]
    elif isinstance(arguments, str | bytes | os.PathLike):
        arguments = [arguments]
    words, folder = list(map(os.fsdecode, arguments)), os.fsdecode(cwd or "")
    # The program is no more the project's than a library is, wherever it lies.
    for_library = Reporter(reporter.listeners, Caller([], None, by_library=True))
    program = os.fsdecode(program or words[0])
    if os.path.dirname(program):
        for_library.name(os.path.join(folder, program))
    elif (found := shutil.which(program)) and is_below(
        normal(os.path.abspath(found)), working_directory()
    ):
        for_library.name(os.path.relpath(found))  # the project's own tool, found through PATH
    if folder:
        reporter.read(folder, LISTING, NAMED)
    if os.path.basename(program) in _SHELLS and len(words) > 2 and re.fullmatch(r"-\w*c", words[1]):
        script = words.pop(2)
        _script(reporter, script, folder)
    for word in words[1:]:
        _word(reporter, word, folder)


def _script(reporter: Reporter, script: Any, folder: str = "") -> None:
    script = os.fsdecode(script)
    expanded = _VARIABLE.findall(re.sub(r"""("[^"]*")|'[^']*'""", r"\1", script))
    for name in _VARIABLE.findall(script):
        if name in expanded or name in os.environ:  # in single quotes, it may be part of a secret
            reporter.send(observed(READ, VARIABLE, name))
    lexer = shlex.shlex(script, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    if os.name == "nt":
        lexer.escape = ""
    try:
        words = [os.path.expanduser(os.path.expandvars(word)) for word in lexer]
    except ValueError:  # quoting that only a shell understands
        words = script.split()
    for before, word in zip(["", *words], words, strict=False):
        path = os.path.join(folder, word)
        if before == "cd":
            folder = path
        elif before in (">>", "&>>"):
            reporter.write(path, APPENDED)
        elif before in (">", "&>"):
            reporter.write(path)
        elif root_of(word) != word and "**" not in word and _PATTERN.fullmatch(word):
            _pattern(reporter, path)
        elif before in ("", ";", "&&", "||", "|") and os.path.isabs(word):
            _started(reporter, word, [word], folder, None)
        else:
            _word(reporter, word, folder)


def _pattern(reporter: Reporter, pattern: str) -> None:
    found = list(matches(pattern))
    if not found:  # it may be a secret, so a wider pattern stands for it
        root, steps = pattern, []
        while root != os.path.dirname(root) and (root_of(root) != root or not is_folder(root)):
            root = os.path.dirname(root)
            steps.append("*")
        pattern = os.path.join(root, *steps)
    reporter.read(pattern, GLOB, NAMED)
    for match in found:
        reporter.name(match)


def _word(reporter: Reporter, word: str, folder: str) -> None:
    """Also as in `--input=a.txt`, `if=a.txt`, `@a.txt` and `-fa.txt`."""
    if not word or "\n" in word or len(word) > 1024:
        return
    whole = word.partition("=")[2] or word.lstrip("@")
    if not whole.startswith("-") and whole.strip("/"):
        reporter.name(os.path.join(folder, whole), GUESSED if _FILE_NAME.fullmatch(whole) else None)
    without_flag = word[2:] if word.startswith("-") else word
    for other in {word, without_flag} - {whole, ""}:
        path = os.path.join(folder, other)
        if os.path.isfile(path):
            reporter.read(path, FILE, NAMED)


def _spawned(reporter: Reporter, program: Any, arguments: Any, environment: Any) -> None:
    if "subprocess" not in reporter.caller.modules():  # which has raised its own event
        _started(reporter, program, arguments, None, environment)


EVENTS: dict[str, Callable[..., None]] = {
    "subprocess.Popen": _started,
    "os.system": _script,
    "os.posix_spawn": _spawned,
    "os.exec": _spawned,
}
