"""A code object as operations that point to their operands and their users.

This is the one model of the stack. An instruction that is not known here becomes an "other"
operation that takes its operands, so it can only make a proof fail.
"""

from __future__ import annotations

from collections.abc import Iterable
from types import CodeType
from typing import Any

from .instructions import ENDS, Op, decode

_SKIPPED = frozenset({"NOP", "MAKE_CELL", "TO_BOOL"})
_LEAVE_NOTHING = tuple(
    "STORE_ DELETE_ POP_ RAISE_ RERAISE END_FOR END_ASYNC_FOR LIST_APPEND LIST_EXTEND "
    "SET_ADD SET_UPDATE MAP_ADD DICT_ SETUP_".split()
)
_NAMES = {
    "BINARY_OP": "binary",
    "BINARY_SLICE": "slice",
    "BINARY_SUBSCR": "item",
    "BUILD_CONST_KEY_MAP": "container",
    "BUILD_LIST": "container",
    "BUILD_MAP": "container",
    "BUILD_SET": "container",
    "BUILD_TUPLE": "tuple",
    "CONTAINS_OP": "in",
    "DELETE_ATTR": "set attr",
    "DELETE_GLOBAL": "set global",
    "DELETE_SUBSCR": "delete item",
    "GET_ITER": "iterate",
    "IMPORT_FROM": "import",
    "IMPORT_NAME": "import",
    "IS_OP": "is",
    "LOAD_ATTR": "attr",
    "LOAD_GLOBAL": "global",
    "LOAD_NAME": "global",
    "POP_TOP": "drop",
    "STORE_ATTR": "set attr",
    "STORE_GLOBAL": "set global",
    "STORE_SLICE": "set slice",
    "STORE_SUBSCR": "set item",
    "UNARY_NOT": "not",
    "UNPACK_EX": "element",
    "UNPACK_SEQUENCE": "element",
    "YIELD_VALUE": "yield",
}
_SUBSCRIPT = 26
_TESTS = ("NOT_NONE", "NONE", "TRUE", "FALSE")


class Operation:
    """`name` is one of the values of `_NAMES`, or else:

    - "const", "local", "free", "set local" or "set free", with the value or name in `arg`;
    - "call", whose first input is the callee, with the keywords' names in `arg`;
    - "branch", which jumps to `target` if its input is as `arg` says: one of `_TESTS`;
    - "either", for values that reach one place by different ways; "return"; or "other".

    Inputs are in the order of the stack: a stored value comes before the object that takes it.
    """

    __slots__ = ("arg", "at", "inputs", "name", "target", "users")

    def __init__(self, name: str, arg: Any, inputs: Iterable[Operation | None], at: int) -> None:
        self.name, self.arg, self.at = name, arg, at
        self.inputs = [operand for operand in inputs if operand]
        self.users: list[Operation] = []
        self.target = -1
        for operand in self.inputs:
            operand.users.append(self)


# None is the interpreter's own padding.
Stack = list[Operation | None]


class Program:
    """The operations of one code object, and the ways between its numbered instructions."""

    def __init__(self, code: CodeType) -> None:
        ops = decode(code)
        instructions: list[list[Op]] = [[] for _ in range(ops[-1].at + 1)]
        for op in ops:
            instructions[op.at].append(op)
        self.free = frozenset(code.co_freevars)
        self.operations: list[Operation] = []
        self.following: list[list[int]] = [[] for _ in instructions]
        self.handlers: dict[int, int] = {}
        self._keywords: tuple[str, ...] = ()
        self._stacks: dict[int, Stack] = {0: []}
        self._waiting = {0}
        while self._waiting:
            at = min(self._waiting)  # so that all the ways into a place are known before it is run
            self._waiting.remove(at)
            self._step(instructions[at], at)
        self.operations.sort(key=lambda operation: operation.at)
        self._busy = {operation.at for operation in self.operations if operation.name != "either"}

    def reachable(self, start: int, avoiding: int) -> set[int]:
        found, todo = set[int](), [start]
        while todo:
            at = todo.pop()
            if at != avoiding and at not in found:
                found.add(at)
                todo += self.following[at]
                if at in self.handlers:
                    todo.append(self.handlers[at])
        return found

    def landing(self, at: int) -> int:
        """The first instruction from here on that does something."""
        passed = set()
        while at not in self._busy and len(self.following[at]) == 1 and at not in passed:
            passed.add(at)
            at = self.following[at][0]
        return at

    def start_of_value(self, at: int) -> int:
        """Where the straight run of instructions begins that leaves the value on top at `at`."""
        height = len(self._stacks.get(at, ()))
        while at > 0 and len(self._stacks.get(at, ())) >= height > 0:
            at -= 1
        return at

    def _add(self, name: str, arg: Any, inputs: Iterable[Operation | None], at: int) -> Operation:
        self.operations.append(Operation(name, arg, inputs, at))
        return self.operations[-1]

    def _go(self, start: int, end: int, stack: Stack) -> None:
        self.following[start].append(end)
        self._arrive(end, stack)

    def _arrive(self, at: int, stack: Stack) -> None:
        if at not in self._stacks:
            self._stacks[at] = list(stack)
            self._waiting.add(at)
            return
        known = self._stacks[at]
        for n, (first, second) in enumerate(zip(known, stack, strict=False)):
            if second and first is not second:
                known[n] = self._add("either", None, [first, second], at)

    def _step(self, halves: list[Op], at: int) -> None:
        last, stack = halves[-1], list(self._stacks[at])
        if last.handler:
            self.handlers[at] = last.handler.at
            self._arrive(last.handler.at, [None] * (sum(last.unwind) + 1))
        for op in halves:
            self._run(op, stack)
        if last.name not in ENDS and at + 1 < len(self.following):
            self._go(at, at + 1, stack)

    def _run(self, op: Op, stack: Stack) -> None:
        name = op.name
        if op.target:
            self._jump(op, op.target.at, stack)
        elif name == "COPY":
            stack.append(stack[-op.arg])
        elif name == "SWAP":
            stack[-1], stack[-op.arg] = stack[-op.arg], stack[-1]
        elif op.source.opname in ("PUSH_NULL", "LOAD_FAST_AND_CLEAR"):
            stack.append(None)
        elif name == "KW_NAMES":
            self._keywords = op.arg
        elif name in ("CALL", "CALL_KW"):
            names = stack.pop() if name == "CALL_KW" else None
            keywords = names.arg if names else self._keywords
            self._keywords = ()
            stack.append(self._add("call", keywords, _take(stack, op.arg + 2), op.at))
        elif name == "RETURN_VALUE":
            self._add("return", None, _take(stack, 1), op.at)
        elif name in ("LOAD_CONST", "LOAD_COMMON_CONSTANT"):
            stack.append(self._add("const", op.source.argval, (), op.at))
        elif name not in _SKIPPED:
            (self._variable if op.kind == "variable" else self._compute)(op, stack)

    def _variable(self, op: Op, stack: Stack) -> None:
        where = "free" if op.arg in self.free else "local"
        if op.name.startswith("LOAD_FROM_DICT"):
            _take(stack, 1)
        if not op.name.startswith("LOAD_"):
            inputs = _take(stack, 1) if op.name.startswith("STORE_") else []
            self._add(f"set {where}", op.arg, inputs, op.at)
        elif where == "free" and not op.name.endswith("DEREF"):
            stack.append(None)  # the cell itself, on its way to a nested function
        else:
            stack.append(self._add(where, op.arg, (), op.at))

    def _jump(self, op: Op, target: int, stack: Stack) -> None:
        jumped = _resized(stack, len(stack) + op.effect(jump=True))
        test = next((test for test in _TESTS if f"IF_{test}" in op.name), None)
        if test:
            branch = self._add("branch", test, _take(stack, 1), op.at)
            branch.target = target
        elif op.name == "FOR_ITER":
            iterator = next((item for item in reversed(stack) if item), None)
            stack.append(self._add("element", None, [iterator], op.at))
        elif op.name != "JUMP":
            self._compute(op, stack)
            jumped[-1:] = stack[-1:]
        self._go(op.at, target, jumped)

    def _compute(self, op: Op, stack: Stack) -> None:
        opname, value, effect = op.name, op.source.argval, op.effect()
        name = _NAMES.get(opname, "other")
        if name == "binary" and op.arg == _SUBSCRIPT:
            name = "item"
        if opname.startswith(_LEAVE_NOTHING):
            taken = -effect
        elif name == "global" or (opname.startswith(("BUILD_", "LOAD_")) and effect == 1):
            taken = 1 if name == "attr" or opname == "LOAD_SPECIAL" else 0
        elif opname.startswith("LOAD_SUPER_ATTR"):
            taken = 3
        else:
            taken = max(1 - effect, 1)
        arg = (op.source.opname, value) if name == "other" else value
        if opname == "CALL_FUNCTION_EX":
            name, arg = "call", None  # which argument goes where is not known
        operation = self._add(name, arg, _take(stack, taken), op.at)
        left = taken + effect
        if name == "element":
            stack += [operation] * left
        elif name == "global":  # with the padding for a call of it, or of one of its attributes
            stack += [*[None] * (left - 1), operation]
        else:
            stack += _resized([operation], left)


def _resized(stack: Stack, height: int) -> Stack:
    """A copy that is cut, or padded, to this height."""
    padding = [None] * (height - len(stack))
    return [*stack[:height], *padding]


def _take(stack: Stack, count: int) -> Stack:
    start = max(len(stack) - count, 0)
    taken = stack[start:]
    del stack[start:]
    return taken
