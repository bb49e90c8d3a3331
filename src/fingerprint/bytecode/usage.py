"""What a piece of code does with each of its variables.

A use is a path of attribute names. The value at the end of a path may go anywhere, so the empty
path means that the variable itself escapes. A last name that starts with "=" is assigned.
"""

from __future__ import annotations

import re
from collections import defaultdict
from typing import NamedTuple

from ..hashing.node import Opening
from .instructions import Op
from .tidying import READS_ANNOTATIONS

Path = tuple[str, ...]
Paths = frozenset[Path]
WHOLE: Paths = frozenset({()})

# A mention that no attribute could be.
CHANGES_PATH = "changes sys.path"

_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME")
_ATTRIBUTE_WRITES = ("STORE_ATTR", "DELETE_ATTR")
_NOT_READS = frozenset(
    "STORE_FAST STORE_DEREF DELETE_FAST DELETE_DEREF MAKE_CELL LOAD_FAST_AND_CLEAR STORE_GLOBAL "
    "STORE_NAME DELETE_GLOBAL DELETE_NAME LOAD_ATTR STORE_ATTR DELETE_ATTR IMPORT_FROM "
    "LOAD_SUPER_ATTR0 LOAD_SUPER_ATTR2".split()
)
# Ways for code to reach variables by name, where the bytecode shows nothing.
_SEES_GLOBALS = frozenset({"globals", "eval", "exec", "breakpoint"})
_SEES_LOCALS = frozenset({"locals", "eval", "exec", "breakpoint"})
_SEES_FRAME = frozenset(
    {"_getframe", "currentframe", "f_locals", "f_globals", "__globals__", "getmodule"}
)
_EXPRESSIONS = frozenset({"query", "eval", "sql"})
_QUERIES = _EXPRESSIONS | {"execute", "executemany", "from_query", "table"}
_SPECIAL_NAME = re.compile(r"__\w+__")
_FORMAT_FIELD = re.compile(r"\{\w*((?:\.\w+)+)")
_READS_BY_NAME = frozenset({"getattr", "attrgetter", "methodcaller"})
# Calls that build a schema or a prompt from a function, or choose by its annotations.
_DESCRIBERS = frozenset({"tool", "tools", "from_function", "get_json_schema"})
_READS_FOR_YOU = {
    "__doc__": _DESCRIBERS | {"getdoc"},
    "__annotations__": _DESCRIBERS | READS_ANNOTATIONS,
    "__source__": {"getsource"},
}


class Import(NamedTuple):
    module: str
    level: int
    names: tuple[str, ...]
    prefix: Path  # from the module that the statement yields to the value that it binds
    variable: str | None  # None: bound where its uses cannot be followed


class Usage:
    def __init__(self) -> None:
        self.variables: defaultdict[str, set[Path]] = defaultdict(set)
        self.globals: defaultdict[str, set[Path]] = defaultdict(set)
        self.imports: list[Import] = []
        self.names: set[str] = set()  # every global and attribute named
        self.mentions: set[str] = set()  # attributes read from objects that cannot be followed
        self.strings: set[str] = set()
        self.sees_globals = self.sees_locals = False
        self.imports_by_name = False
        self.queries: set[str] = set()  # methods that may look names up in the caller's frame
        self.computed_queries: set[str] = set()  # those whose text is not written out
        self.openings: set[Opening] = set()
        self.passed: set[str] = set()


def find_usage(ops: list[Op], written: list[Op], followed: set[str], cells: set[Op]) -> Usage:
    """Read the uses off a flow graph.

    `followed` are the variables whose values can be looked up. `cells` are the loads that only
    hand a variable on to a nested function, whose own uses the caller adds.
    """
    usage = Usage()
    accounted: set[Op | None] = set()
    for op in ops:
        if op.kind == "const":
            items = op.arg if type(op.arg) in (tuple, frozenset) else (op.arg,)
            usage.strings.update(item for item in items if type(item) is str)
        elif op.kind == "variable" and op.name not in _NOT_READS and op not in cells:
            known = op.name in ("LOAD_FAST", "LOAD_DEREF")
            usage.variables[op.arg].update(_paths(op) if known else WHOLE)
            if op.arg in followed:
                accounted.add(op.next)
        elif op.kind == "name" and op.name != "IMPORT_NAME":
            usage.names.add(op.arg)
            if op.name not in _NOT_READS and not _names_a_logger(op, written):
                usage.globals[op.arg].update(_paths(op) if op.name in _GLOBAL_LOADS else WHOLE)
                accounted.add(op.next)
                _note_builtin(op, usage)
    # An instruction that two ways lead to is accounted for only if both start at a variable.
    loose = {op.next for op in ops if op.kind not in ("name", "variable") or op.name in _NOT_READS}
    loose |= {op.next for op in ops if op.kind == "variable" and op.arg not in followed}
    loose |= {op.target for op in ops}
    usage.mentions = {
        op.arg
        for op in ops
        if op.name == "LOAD_ATTR" and (op in loose or op not in accounted or op.arg[:2] == "__")
    }
    usage.imports = _imports(written)
    for op in ops:
        if op.kind in ("name", "variable") and op.name.startswith("LOAD_") and op.next:
            _note_call(op, op.next, usage)
    _note_reflection(usage)
    return usage


def _paths(load: Op) -> list[Path]:
    path: list[str] = []
    op = load.next
    while op and op.name == "LOAD_ATTR" and len(path) < 32:
        path.append(op.arg)
        op = op.next
    if op and op.name in _ATTRIBUTE_WRITES:
        return [(*path, "=" + op.arg)]
    if op and (op.name, op.arg) == ("COPY", 1) and op.next and op.next.name == "LOAD_ATTR":
        return [(*path, op.next.arg), (*path, "=" + op.next.arg)]  # x.n += 1
    return [tuple(path)]


def _names_a_logger(op: Op, written: list[Op]) -> bool:
    """`getLogger(__name__)`, which must not tie a function to its module."""
    if op.arg != "__name__" or not op.next or op.next.name != "CALL":
        return False
    before = [other for other in written if other.next is op]
    return all(other.arg in ("getLogger", "get_logger") for other in before) and bool(before)


def _note_builtin(load: Op, usage: Usage) -> None:
    name = load.arg
    usage.sees_globals |= name in _SEES_GLOBALS
    usage.sees_locals |= name in _SEES_LOCALS
    if name in ("vars", "dir"):  # with an argument they are ordinary calls
        following = load.next
        usage.sees_locals |= not following or not following.name.startswith("LOAD_")


def _note_call(load: Op, argument: Op, usage: Usage) -> None:
    """Calls that find modules or variables by a name in a string."""
    if load.arg in ("import_module", "__import__"):
        name, call = argument.arg, argument.next
        constant = argument.kind == "const" and call and (call.name, call.arg) == ("CALL", 1)
        if constant and type(name) is str and all(map(str.isidentifier, name.split("."))):
            names = ("__name__",) if load.arg == "import_module" else ()
            usage.imports.append(Import(name, 0, names, (), None))
        else:
            usage.imports_by_name = True
    elif load.arg == "sys" and (argument.name, argument.arg) == ("LOAD_ATTR", "modules"):
        after = argument.next
        if after and after.kind == "const" and str(after.arg).isidentifier():
            usage.imports.append(Import(after.arg, 0, (), (), None))
        else:
            usage.imports_by_name |= not after or after.name != "CONTAINS_OP"
    elif load.name == "LOAD_ATTR" and load.arg in _QUERIES and argument.name != "CALL":
        usage.queries.add(load.arg)  # unlike model.eval()
        if argument.kind != "const" or not argument.next or argument.next.name != "CALL":
            usage.computed_queries.add(load.arg)


def _note_reflection(usage: Usage) -> None:
    by_name = usage.imports_by_name and "__name__" in usage.globals
    if by_name or usage.names & _SEES_FRAME:
        usage.sees_globals = usage.sees_locals = True
    for paths in (usage.globals.get("builtins", ()), usage.variables.get("builtins", ())):
        if any(not path or path[0] in _SEES_GLOBALS | _SEES_LOCALS for path in paths):
            usage.sees_globals = usage.sees_locals = True
    if usage.queries & _EXPRESSIONS and any("@" in text for text in usage.strings):
        usage.sees_locals = True
    if "path" in usage.names and usage.names & {"insert", "append", "extend"}:
        if "sys" in usage.globals or any(found.module == "sys" for found in usage.imports):
            usage.mentions.add(CHANGES_PATH)
    usage.mentions.update(_SPECIAL_NAME.findall(" ".join(usage.strings)))
    if usage.names & _READS_BY_NAME:
        usage.mentions.update(part for text in usage.strings for part in text.split("."))
    for field in _FORMAT_FIELD.findall(" ".join(usage.strings)):  # "{0.name}".format(obj)
        usage.mentions.update(field[1:].split("."))
    named = set(usage.names)
    if "apply_chat_template" in usage.names and "tools" in usage.strings:
        named.add("tools")
    usage.mentions.update(part for part, readers in _READS_FOR_YOU.items() if named & readers)


def _imports(written: list[Op]) -> list[Import]:
    found = []
    for n, op in enumerate(written):
        if op.name != "IMPORT_NAME":
            continue
        level, names = written[n - 2].arg, written[n - 1].arg or ()
        prefix: Path = ()
        for step in written[n + 1 :]:
            if step.name == "IMPORT_FROM":  # `import a.b.c as d` descends; `from` does not
                prefix = (step.arg,) if names else (*prefix, step.arg)
            elif step.name not in ("SWAP", "POP_TOP"):
                variable = step.arg if step.name in ("STORE_FAST", "STORE_DEREF") else None
                found.append(Import(op.arg, level, names, prefix, variable))
                if not names or prefix == names[-1:] or not prefix:
                    break
    return found
