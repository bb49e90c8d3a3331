"""A code object as operations that point to their operands and their users.

The stack is simulated once. An instruction that is not known here becomes an "other" operation
that takes its operands, so it can only make a proof fail.
"""

from __future__ import annotations

import dis
from collections.abc import Iterable
from types import CodeType
from typing import Any

_SKIPPED = frozenset(
    "NOP RESUME CACHE EXTENDED_ARG NOT_TAKEN PRECALL COPY_FREE_VARS MAKE_CELL TO_BOOL".split()
)
_ENDS = frozenset("RETURN_VALUE RETURN_CONST RAISE_VARARGS RERAISE".split())
_JUMPS = frozenset("JUMP_FORWARD JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT".split())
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
    "LOAD_METHOD": "attr",
    "LOAD_NAME": "global",
    "POP_TOP": "drop",
    "RETURN_VALUE": "return",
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
    - "either", for values that reach one place by different ways; or "other".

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
        bytecode = dis.Bytecode(code)
        instructions = list(bytecode)
        self.free = frozenset(code.co_freevars)
        self.operations: list[Operation] = []
        self.following: list[list[int]] = [[] for _ in instructions]
        self.handlers: dict[int, int] = {}
        self._constants = code.co_consts
        self._keywords: tuple[str, ...] = ()
        self._numbers = {instruction.offset: n for n, instruction in enumerate(instructions)}
        self._stacks: dict[int, Stack] = {0: []}
        self._waiting = {0}
        entries = bytecode.exception_entries  # type: ignore[attr-defined]
        while self._waiting:
            at = min(self._waiting)  # so that all the ways into a place are known before it is run
            self._waiting.remove(at)
            for entry in entries:
                if entry.start <= instructions[at].offset < entry.end:
                    self.handlers[at] = self._numbers[entry.target]
                    self._arrive(self.handlers[at], [None] * (entry.depth + entry.lasti + 1))
            self._run(instructions[at], at, list(self._stacks[at]))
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

    def _run(self, instruction: dis.Instruction, at: int, stack: Stack) -> None:
        name, count = instruction.opname, instruction.arg or 0
        if name in _JUMPS:
            self._go(at, self._numbers[instruction.argval], stack)
            return
        if instruction.opcode in dis.hasjrel:
            self._fork(instruction, at, stack)
        elif name == "COPY":
            stack.append(stack[-count])
        elif name == "SWAP":
            stack[-1], stack[-count] = stack[-count], stack[-1]
        elif name in ("PUSH_NULL", "LOAD_FAST_AND_CLEAR"):
            stack.append(None)
        elif name == "KW_NAMES":
            self._keywords = self._constants[count]
        elif name in ("CALL", "CALL_KW"):
            names = stack.pop() if name == "CALL_KW" else None
            keywords = names.arg if names else self._keywords
            self._keywords = ()
            stack.append(self._add("call", keywords, _take(stack, count + 2), at))
        elif name == "RETURN_CONST":
            self._add("return", None, [self._add("const", instruction.argval, (), at)], at)
        elif name in ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT"):
            stack.append(self._add("const", instruction.argval, (), at))
        elif "_FAST" in name or name.endswith(("_DEREF", "_CLASSDEREF", "_CLOSURE")):
            self._variables(instruction, at, stack)
        elif name not in _SKIPPED:
            self._compute(instruction, at, stack)
        if name not in _ENDS and at + 1 < len(self.following):
            self._go(at, at + 1, stack)

    def _variables(self, instruction: dis.Instruction, at: int, stack: Stack) -> None:
        """One instruction may load or store two."""
        name, value = instruction.opname, instruction.argval
        if name.startswith("LOAD_FROM_DICT"):
            _take(stack, 1)
        verbs = [word for word in name.split("_") if word in ("LOAD", "STORE", "DELETE")]
        variables = value if type(value) is tuple else [value]
        for verb, variable in zip(verbs, variables, strict=True):
            where = "free" if variable in self.free else "local"
            if verb == "LOAD" and where == "free" and not name.endswith("DEREF"):
                stack.append(None)  # the cell itself, on its way to a nested function
            elif verb == "LOAD":
                stack.append(self._add(where, variable, (), at))
            else:
                inputs = _take(stack, 1) if verb == "STORE" else []
                self._add(f"set {where}", variable, inputs, at)

    def _fork(self, instruction: dis.Instruction, at: int, stack: Stack) -> None:
        name, target = instruction.opname, self._numbers[instruction.argval]
        effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=True)
        jumped = _resized(stack, len(stack) + effect)
        test = next((test for test in _TESTS if f"IF_{test}" in name), None)
        if test:
            branch = self._add("branch", test, _take(stack, 1), at)
            branch.target = target
        elif name == "FOR_ITER":
            iterator = next((item for item in reversed(stack) if item), None)
            stack.append(self._add("element", None, [iterator], at))
        else:
            self._compute(instruction, at, stack)
            jumped[-1:] = stack[-1:]
        self._go(at, target, jumped)

    def _compute(self, instruction: dis.Instruction, at: int, stack: Stack) -> None:
        opname = instruction.opname
        name = _NAMES.get(opname, "other")
        if name == "binary" and instruction.arg == _SUBSCRIPT:
            name = "item"
        effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
        if name == "return":  # since 3.14 its value is said to stay on the stack
            taken, effect = 1, -1
        elif opname.startswith(_LEAVE_NOTHING):
            taken = -effect
        elif name == "global" or (opname.startswith(("BUILD_", "LOAD_")) and effect == 1):
            taken = 1 if name == "attr" or opname == "LOAD_SPECIAL" else 0
        elif opname.startswith("LOAD_SUPER_ATTR"):
            taken = 3
        else:
            taken = max(1 - effect, 1)
        arg = (opname, instruction.argval) if name == "other" else instruction.argval
        if opname == "CALL_FUNCTION_EX":
            name, arg = "call", None  # which argument goes where is not known
        operation = self._add(name, arg, _take(stack, taken), at)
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
