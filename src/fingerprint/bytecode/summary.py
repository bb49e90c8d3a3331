"""All that a key needs from a code object, worked out once."""

from __future__ import annotations

import inspect
from types import CodeType
from typing import Any, NamedTuple

from xxhash import xxh3_128_digest

from ..hashing import kinds
from ..hashing.errors import UnhashableError
from ..hashing.node import Opening
from ..hashing.reflection import BY_NAME, MEMBER_ORDER
from ..hashing.scalars import SCALARS, encode, leaf
from ..tables import ById
from .flow import canonical
from .instructions import Op, decode
from .reflection import find_openings, passed_variables
from .tidying import tidy
from .usage import WHOLE, Path, Paths, Usage, find_usage

_FLAGS = (
    inspect.CO_VARARGS
    | inspect.CO_VARKEYWORDS
    | inspect.CO_GENERATOR
    | inspect.CO_COROUTINE
    | inspect.CO_ITERABLE_COROUTINE
    | inspect.CO_ASYNC_GENERATOR
)


class BodyImport(NamedTuple):
    module: str
    level: int
    names: tuple[str, ...]
    paths: Paths


class Summary(NamedTuple):
    digest: bytes
    operands: tuple[str, ...]  # the names and constants in order, to show how code changed
    docs: tuple[str, ...]  # the docstrings of nested functions and classes
    free: tuple[str, ...]  # the closure's variables, in order of first use
    variables: dict[str, Paths]  # how parameters and free variables are used
    globals: dict[str, Paths]
    imports: tuple[BodyImport, ...]
    first: Paths  # how the first parameter is used
    names: frozenset[str]
    mentions: frozenset[str]
    strings: frozenset[str]
    sees_globals: bool
    sees_locals: bool
    imports_by_name: bool
    queries: frozenset[str]  # the methods that it gives text which may name its variables
    computed_queries: frozenset[str]  # those of them whose text is not written out
    openings: frozenset[Opening]
    passed: frozenset[str]  # variables that it does more with than call them or read attributes
    only_used: frozenset[str]  # the other captured variables
    code_digest: bytes  # of the node that stands for the code


_summaries = ById[Summary]()


def summarise(code: CodeType) -> Summary:
    return _summaries.values.get(id(code)) or _summaries.set(code, _summarise(code))


def parameters(code: CodeType) -> tuple[str, ...]:
    starred = (code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)).bit_count()
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]


def _summarise(code: CodeType) -> Summary:
    all_ops = decode(code)
    tidy(all_ops, code)
    written = [op for op in all_ops if op.name != "NOP"]
    nested = {op: summarise(op.arg) for op in written if type(op.arg) is CodeType}
    cells = _order_closures(written, nested)
    openings, passed = find_openings(all_ops, code), passed_variables(all_ops, cells)
    ops = canonical(all_ops)
    params = parameters(code)
    first = params[0] if code.co_argcount else None
    followed = set(code.co_freevars)
    if first == "self" or first == "cls":
        followed.add(first)
    usage = find_usage(ops, written, followed, cells)
    usage.openings, usage.passed = openings, passed
    imports = _merge(usage, list(nested.values()), code)
    _mention_openings(usage, params)
    if usage.sees_locals or ("super" in usage.globals and "__class__" in code.co_freevars):
        # super() takes the first parameter from the frame.
        everything = (*code.co_varnames, *code.co_cellvars, *code.co_freevars)
        escaping = everything if usage.sees_locals else params[:1]
        for name in escaping:
            usage.variables[name].add(())
    for module, level, names, prefix, variable in usage.imports:
        shared = variable is None or variable in code.co_freevars
        uses = WHOLE if shared else usage.variables.get(variable or "", set[Path]())
        imports.append(BodyImport(module, level, names, frozenset(prefix + p for p in uses)))

    slots = dict.fromkeys([*params, *(op.arg for op in ops if op.kind == "variable")])
    slots.update(dict.fromkeys(code.co_freevars))
    # Local names count only where code can ask for them.
    numbers = {name: name if usage.sees_locals else n for n, name in enumerate(slots)}
    free = tuple(name for name in slots if name in code.co_freevars)
    places = {op: n for n, op in enumerate(ops)} | {None: None}
    listing = [
        (op.name, _argument(op, numbers), *map(places.get, (op.next, op.target, op.handler)))
        + (op.unwind or ())
        for op in ops
    ]
    signature = (params, code.co_posonlyargcount, code.co_argcount, code.co_flags & _FLAGS)
    closure = [numbers[name] for name in free]
    variables = {name: frozenset(usage.variables[name]) for name in (*params, *free)}
    digest = xxh3_128_digest(encode((signature, closure, listing, _subclass_docs(written))))
    return Summary(
        digest=digest,
        operands=(*params, *(text for op in written for text in _operands(op, nested))),
        docs=tuple(d for op in nested for d in (*_docstring(op.arg), *nested[op].docs)),
        free=free,
        variables=variables,
        globals={name: frozenset(usage.globals[name]) for name in sorted(usage.globals)},
        imports=tuple(imports),
        first=variables[first] if first else WHOLE,
        names=frozenset(usage.names),
        mentions=frozenset(usage.mentions),
        strings=frozenset(usage.strings),
        sees_globals=usage.sees_globals,
        sees_locals=usage.sees_locals,
        imports_by_name=usage.imports_by_name,
        queries=frozenset(usage.queries),
        computed_queries=frozenset(usage.computed_queries),
        openings=frozenset(usage.openings),
        passed=frozenset(usage.passed),
        only_used=frozenset({*usage.globals, *free} - usage.passed),
        code_digest=leaf(kinds.CODE, digest).digest,
    )


def _mention_openings(usage: Usage, params: tuple[str, ...]) -> None:
    if usage.openings:
        usage.mentions.add(BY_NAME)
    # A method can get at its class, although nothing passes the class around.
    if "cls" in params or usage.names & {"type", "__class__"}:
        iterated = {opening.path for opening in usage.openings if opening.iterates}
        if iterated & {(), ("self", "__class__")}:
            usage.mentions.add(MEMBER_ORDER)


def _docstring(code: CodeType) -> list[str]:
    if code.co_flags & inspect.CO_NEWLOCALS:
        has_one = code.co_flags & getattr(inspect, "CO_HAS_DOCSTRING", -1)
        found = code.co_consts[:1] if has_one and code.co_name[0] != "<" else ()
    else:  # a class body, whose first string is its qualified name
        strings = [text for text in code.co_consts if type(text) is str]
        found = tuple(strings[1:2]) if "__doc__" in code.co_names else ()
    return [inspect.cleandoc(text) for text in found if type(text) is str]


def _subclass_docs(written: list[Op]) -> list[str]:
    """The docstrings of nested classes with bases, which may put them in a schema or a prompt."""
    found = []
    for n, op in enumerate(written):
        if type(op.arg) is CodeType and not op.arg.co_flags & inspect.CO_NEWLOCALS:
            name = next(m for m in range(n + 1, len(written)) if written[m].kind == "const")
            if written[name + 1].name != "CALL":
                found += _docstring(op.arg)
    return found


def _order_closures(written: list[Op], nested: dict[Op, Summary]) -> set[Op]:
    """Find the loads that build closures. They come sorted by name; put them in order of use."""
    cells: set[Op] = set()
    for n, op in enumerate(written):
        if op in nested and (free := nested[op].free):
            loads = written[max(n - 1 - len(free), 0) : n - 1]
            expected = [("LOAD_FAST", name) for name in op.arg.co_freevars]
            if [(load.name, load.arg) for load in loads] == expected:
                for load, name in zip(loads, free, strict=True):
                    load.arg = name
                cells.update(loads)
    return cells


def _merge(usage: Usage, nested: list[Summary], code: CodeType) -> list[BodyImport]:
    """Add what nested functions, lambdas and class bodies do. Returns their imports."""
    for inner in nested:
        for name in inner.free:
            usage.variables[name].update(inner.variables[name])
            # To the outer function it may be any local, whose value cannot be looked up.
            if name not in ("self", "cls"):
                usage.mentions.update(path[0] for path in inner.variables[name] if path)
        for name, paths in inner.globals.items():
            usage.globals[name].update(paths)
        usage.names |= inner.names
        usage.mentions |= inner.mentions
        usage.strings |= inner.strings
        usage.sees_globals |= inner.sees_globals
        usage.sees_locals |= inner.sees_locals
        usage.imports_by_name |= inner.imports_by_name
        usage.queries |= inner.queries
        usage.computed_queries |= inner.computed_queries
        usage.passed |= inner.passed
        own_locals = set(inner.free) - {*code.co_freevars, "self"}
        for opening in inner.openings:
            is_local = opening.path and opening.path[0] in own_locals
            usage.openings.add(opening._replace(path=()) if is_local else opening)
    return [found for inner in nested for found in inner.imports]


def _argument(op: Op, numbers: dict[str, Any]) -> Any:
    if op.kind == "variable":
        return numbers[op.arg]
    return _constant(op.arg) if op.kind == "const" else op.arg


def _constant(value: Any) -> Any:
    cls = type(value)
    if cls in SCALARS or value is Ellipsis:
        return value
    if cls is tuple:
        return ("tuple", *map(_constant, value))
    if cls is frozenset:
        return ("frozenset", *sorted(encode(_constant(item)) for item in value))
    if cls is slice:
        return ("slice", *map(_constant, (value.start, value.stop, value.step)))
    if cls is CodeType:
        return ("code", value.co_name, summarise(value).digest)
    raise UnhashableError(f"its code has a {cls.__name__} among its constants")


def _operands(op: Op, nested: dict[Op, Summary]) -> tuple[str, ...]:
    if op in nested:
        return nested[op].operands
    if op.kind == "name":
        return (op.arg,)
    small = type(op.arg) in (str, bytes, float) or (type(op.arg) is int and abs(op.arg) < 10**20)
    return (repr(op.arg)[:200],) if op.kind == "const" and small else ()
