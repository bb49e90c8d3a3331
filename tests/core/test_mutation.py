"""Whenever a mutation changes what a generated program returns, it changes the key."""

import ast
import copy
import random

import pytest

import fingerprint as fp

NAMES = ["x", "A", "B"]
ATTRIBUTES = ["first", "second", "third"]
OPERATORS = [ast.Add, ast.Sub, ast.Mult, ast.BitXor]


def expression(rng, callees, depth=2):
    if depth == 0:
        attribute = rng.choice(ATTRIBUTES)
        return rng.choice(
            [*NAMES, str(rng.randrange(9)), f"options.{attribute}", "TABLE[1]", "options.scaled(x)"]
        )
    a, b, c = (expression(rng, callees, depth - 1) for _ in range(3))
    forms = [f"({a} + {b})", f"({a} * {b})", f"({a} if {b} < {c} else 3)", f"(lambda x: {a})({b})"]
    forms += [f"sum({a} for x in range(2))", *(f"{name}({a})" for name in callees)]
    return rng.choice(forms)


def program(rng):
    lines = [
        "A = 2; B = 5; TABLE = {0: 4, 1: 7, 2: 1}",
        "class Options:",
        "    third = 8",
        "    def scaled(self, x): return x * self.second + 1",
        "options = Options(); options.first = 3; options.second = 6",
    ]
    for n in range(4):
        a, b, c = (expression(rng, [f"f{m}" for m in range(n)]) for _ in range(3))
        lines += rng.choice(
            [
                [f"def f{n}(x, step=1):", f"    return {a} + step"],
                [f"def f{n}(x):", f"    if {a} < 9:", f"        x = {b}", f"    return {c}"],
                [
                    f"def f{n}(x):",
                    "    for _ in range(2):",
                    f"        x = {a} % 97",
                    "    return x",
                ],
                [
                    f"def f{n}(x):",
                    "    try:",
                    f"        return 60 // ({a} % 3)",
                    "    except ZeroDivisionError:",
                    f"        return {b}",
                ],
            ]
        )
    return ast.parse("\n".join([*lines, "def main(x): return f3(x) + f2(x)"]))


def mutate(node, rng):
    match node:
        case ast.Constant(value=int()):
            node.value += 1
        case ast.BinOp():
            node.op = rng.choice(OPERATORS)()
        case ast.Compare():
            node.ops = [ast.GtE()]
        case ast.Name(ctx=ast.Load()) if node.id in NAMES:
            node.id = rng.choice(NAMES)
        case ast.Attribute() if node.attr in ATTRIBUTES:
            node.attr = rng.choice(ATTRIBUTES)
        case _:
            return False
    return True


def observe(tree):
    namespace = {}
    try:
        exec(compile(tree, "<generated>", "exec"), namespace)
        output = [namespace["main"](x) for x in range(4)]
    except (NameError, AttributeError, KeyError) as error:
        output = type(error)
    return output, fp.hash_object(namespace.get("main"))


@pytest.mark.parametrize("seed", range(8))
def test_a_changed_output_means_a_changed_key(seed):
    rng = random.Random(seed)
    tree = program(rng)
    output, key = observe(tree)
    changed = 0
    for place in range(len(list(ast.walk(tree)))):
        mutant = copy.deepcopy(tree) if rng.random() < 0.5 else None
        if mutant and mutate(list(ast.walk(mutant))[place], rng):
            new_output, new_key = observe(mutant)
            changed += new_output != output
            assert new_output == output or new_key != key, ast.unparse(mutant)
    assert changed >= 3
