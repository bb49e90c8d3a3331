"""The functions and variables in one graph, and who can reach which."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from types import FunctionType, MethodType
from typing import Any

from ..bytecode.places import Place
from ..bytecode.shapes import Shapes, shapes_of, stores_anything
from ..bytecode.summary import parameters, summarise
from ..hashing import kinds
from ..hashing.graph import Graph
from ..hashing.node import Deferred, IfReadable, Ignoring, Node
from ..origins.libraries import library_of_namespace
from ..rules.code.attributes import narrowed, project_function
from ..rules.reading import ABSENT, class_attribute, instance_dict
from ..tables import once
from .variables import HOLDERS, Variable, attribute, captured, is_the_projects, variables

Ident = tuple[int, str]
Access = tuple[FunctionType, Shapes, Place]

_LONGEST_NAME = 8
_MOST_PASSED = 100
# Ways to read an attribute without naming it.
_REFLECTION = frozenset("vars __dict__ asdict astuple model_dump attrgetter setattr".split())


def unwrapped(value: Any) -> Any:
    """The object behind a part that a rule has not yet visited."""
    while type(value) in (Deferred, IfReadable, Ignoring):
        value = value.target if type(value) is Deferred else value.value
    return value


def nodes_below(roots: Iterable[Any], without: Iterable[Node] = ()) -> Iterator[Node]:
    seen, todo = set(without), list(roots)
    while todo:
        node = todo.pop()
        if type(node) is Node and node not in seen:
            seen.add(node)
            yield node
            todo += (node.values[n] for n in node.children)


def functions_behind(target: Any) -> list[FunctionType]:
    """The project's functions that a call of this runs first: decorators, then what they wrap."""
    found: list[FunctionType] = []
    passed = set()
    while target is not ABSENT and id(target) not in passed:
        passed.add(id(target))
        cls = type(target)
        if cls in (MethodType, classmethod, staticmethod):
            target = target.__func__
        elif cls in (functools.partial, functools.cached_property):
            target = target.func
        elif cls is property:
            target = target.fget
        else:
            called = target if cls is FunctionType else class_attribute(cls, "__call__")
            if (function := project_function(called)) and function not in found:
                found.append(function)
            target = instance_dict(target).get("__wrapped__", ABSENT)
    return found


def self_of(called: Any) -> Any:
    """The object that `ignore=` knows as "self": a bound method's, or one that is itself called."""
    while type(called) is functools.partial:
        called = called.func
    if type(called) is MethodType:
        return called.__self__
    is_object = project_function(class_attribute(type(called), "__call__"))
    return called if is_object else None


class Survey:
    def __init__(self, graph: Graph, called: Any, ignored: Collection[str] = ()) -> None:
        """`called` is what the root's parts are arguments of."""
        self.graph, self.subjects, self.called = graph, graph.subjects, called
        self.ignored = ignored  # all the names of `ignore=`
        self.entry = project_function(called)
        self.functions: dict[FunctionType, Node] = {}
        for node, subject in self.subjects.items():
            if node.kind == kinds.FUNCTION:
                self.functions[subject] = node
            elif node.kind == kinds.CAPTURED_DATA:
                self.functions.update(dict.fromkeys(vars(node)["functions"], node))

    @once
    def entries(self) -> list[FunctionType]:
        """The called function, after its decorators."""
        return functions_behind(self.called)

    @once
    def shapes(self) -> dict[FunctionType, Shapes]:
        return {function: shapes_of(function.__code__) for function in self.functions}

    @once
    def storing(self) -> dict[FunctionType, Shapes]:
        """The functions that may assign or fill anything."""
        found = (function for function in self.functions if stores_anything(function.__code__))
        return {function: shapes_of(function.__code__) for function in found}

    @once
    def nodes_of(self) -> dict[int, list[Node]]:
        found: dict[int, list[Node]] = {}
        for node, subject in self.subjects.items():
            found.setdefault(id(subject), []).append(node)
        return found

    @once
    def held(self) -> list[tuple[Node, int, Variable]]:
        """Each place where the graph holds a variable."""
        return [
            (node, position, variable)
            for node, subject in self.subjects.items()
            for position, variable in variables(node, subject)
        ]

    @once
    def variable_at(self) -> dict[tuple[Node, int], Variable]:
        return {(node, position): variable for node, position, variable in self.held}

    @once
    def parents(self) -> dict[Node, list[tuple[Node, int]]]:
        found: defaultdict[Node, list[tuple[Node, int]]] = defaultdict(list)
        for node in nodes_below([self.graph.root]):
            for position in node.children:
                found[node.values[position]].append((node, position))
        return found

    @once
    def blind(self) -> list[Variable]:
        """What the code assigns without reading, which is in no key. The order is stable."""
        found: list[Variable] = []
        for function, shapes in self.storing.items():
            names = [place.name for place in shapes.assigned if place.where == "global"]
            read = summarise(function.__code__).globals.keys() & function.__globals__.keys()
            found += (captured(function, name) for name in sorted(names) if name not in read)
        for node, subject in self.subjects.items():
            if node.kind == kinds.CAPTURED_DATA:
                found += vars(node)["assigned"]
            found += (attribute(subject, name) for name in sorted(node.assigns))
        if not found:
            return []
        known = {variable.ident for _, _, variable in self.held}
        return list({v.ident: v for v in found if v.ident not in known}.values())

    @once
    def known(self) -> set[Ident]:
        return {variable.ident for variable in [*(v for _, _, v in self.held), *self.blind]}

    @once
    def uses_reflection(self) -> bool:
        for function in self.functions:
            names = summarise(function.__code__).names
            if not _REFLECTION.isdisjoint(names):
                return True
            if "getattr" in names and any(
                _computes_a_name(op) for _, op in self.shapes[function].all_operations()
            ):
                return True
        return False

    def arguments(self) -> Iterator[tuple[str, Any]]:
        """The root's parts by name, and the keyword arguments in those that are dicts."""
        root = self.graph.root
        for position in root.children:
            value = self.subjects.get(root.values[position])
            yield root.label(position), value
            if type(value) is dict and not self._is_parameter(root.label(position)):
                yield from ((name, part) for name, part in value.items() if type(name) is str)

    def spelled(self, variable: Variable) -> str:
        """A variable as `ignore=` takes it, such as "self.last_call", or "" if it cannot."""
        if variable.where != "attr":
            is_a_helpers = variable.where == "local" and variable.holder not in self.entries
            return "" if is_a_helpers else variable.name
        owner = self._spelled_object(variable.holder, set())
        return owner and f"{owner}.{variable.name}"

    def _spelled_object(self, obj: Any, passed: set[int]) -> str:
        passed.add(id(obj))
        if len(passed) > _MOST_PASSED:
            return ""
        if obj is self_of(self.called):
            return "self"
        ways = [way for n in self.nodes_of.get(id(obj), ()) for way in self.parents.get(n, ())]
        for parent, position in sorted(ways, key=lambda way: way[0].kind != kinds.CALL):
            variable, label = self.variable_at.get((parent, position)), parent.label(position)
            if parent.kind == kinds.CALL or (variable and variable.where != "attr"):
                return self.spelled(variable) if variable else label
            if variable or (parent.kind, label) == (kinds.METHOD, "self"):
                above = variable.holder if variable else self.subjects.get(parent)
                if id(above) not in passed and (owner := self._spelled_object(above, passed)):
                    return f"{owner}.{variable.name if variable else '__self__'}"
        return ""

    def names_of(self, variable: Variable) -> tuple[str, str]:
        """A variable's name for a message, and as `ignore=` takes it."""
        return variable.name, self.spelled(variable)

    def names_above(self, node: Node) -> tuple[str, str]:
        """Those of the nearest variable or argument above an object."""
        found = self._nearest(node)
        return (
            self.names_of(found) if isinstance(found, Variable) else (found or "its state", found)
        )

    def known_as(self, variable: Variable | Node) -> str:
        """What its user calls it. A part of a library's object, or of a list, goes by the whole."""
        found = self._nearest(variable) if isinstance(variable, Node) else variable
        for _ in range(_LONGEST_NAME):
            if not isinstance(found, Variable):
                break
            if found.where != "attr":
                return found.name
            if is_the_projects(found.holder) and (spelled := self.spelled(found)):
                return spelled
            nodes = self.nodes_of.get(id(found.holder))
            if not nodes:
                break
            found = self._nearest(nodes[0])
        return found.name if isinstance(found, Variable) else found or "its state"

    def _nearest(self, node: Node) -> Variable | str:
        """The variable above a node, or the name of the argument."""
        while node in self._shortest_ways:
            parent, position = self._shortest_ways[node]
            if variable := self.variable_at.get((parent, position)):
                return variable
            if parent.kind in (kinds.CALL, kinds.METHOD) and parent.label(position):
                return parent.label(position)
            node = parent
        return ""

    @once
    def _shortest_ways(self) -> dict[Node, tuple[Node, int]]:
        """An object's parts often point back to it, so not every parent leads to the root."""
        ways: dict[Node, tuple[Node, int]] = {}
        todo = [self.graph.root]
        for node in todo:
            for position in node.children:
                if (child := node.values[position]) not in ways:
                    ways[child] = node, position
                    todo.append(child)
        return ways

    def _is_parameter(self, name: str) -> bool:
        return type(self.entry) is FunctionType and name in parameters(self.entry.__code__)

    def uses(self, variable: Variable, exactly: bool) -> list[Access] | None:
        """All the code that can touch a variable, or None if that cannot be told.

        `exactly` also rules out that its object is handed to code which is not in the graph.
        """
        functions: Iterable[FunctionType] = self.functions
        found: list[Access] = []
        if variable.where != "attr":
            for function in functions:
                if variable.where == "local":
                    same = function is variable.holder
                else:
                    same = captured(function, variable.name).holder is variable.holder
                if same and variable.place in self.shapes[function].touched:
                    found.append((function, self.shapes[function], variable.place))
            if variable.where != "global":
                return found
            if id(variable.holder) in self.nodes_of or library_of_namespace(variable.holder):
                return None  # all of its module is read, or a library has it
            if not any(v.ident == variable.ident and n.kind in HOLDERS for n, _, v in self.held):
                return found
        elif (followed := self._followed(variable.holder)) is not None:
            functions = followed
        elif self.uses_reflection or (exactly and not _is_code(variable.holder)):
            return None
        place = Place("attr", variable.name)  # which may be another object's, and then is too much
        return found + [
            (f, self.shapes[f], place) for f in functions if place in self.shapes[f].touched
        ]

    def _followed(self, obj: Any) -> Iterable[FunctionType] | None:
        """The functions that can get at an object, if it goes nowhere else."""
        nodes = self.nodes_of.get(id(obj), [])
        whole = [node for node in nodes if not is_narrow(node)]
        if not whole:
            return self.functions
        view = self._argument_views.get(id(obj))
        if view is None or len(whole) > 1 or "class" not in (whole[0].labels or ()):
            return None
        methods = [n for part in view.values for n in self.nodes_of.get(id(unwrapped(part)), ())]
        cls = whole[0].values[list(whole[0].labels or ()).index("class")]
        reached = set(nodes_below([self.graph.root, *methods], without=[cls]))
        return [function for function, node in self.functions.items() if node in reached]

    @once
    def _argument_views(self) -> dict[int, Node]:
        """An argument counts whole in the key, but the code may use only some attributes of it."""
        found: dict[int, Node] = {}
        if type(self.entry) is not FunctionType or "__wrapped__" in vars(self.entry):
            return found
        uses, root = summarise(self.entry.__code__).variables, self.graph.root
        todo = [
            narrowed(self.subjects.get(root.values[position]), uses[label])
            for position in root.children
            if (label := root.label(position)) in uses
        ]
        for part in todo:
            nodes = self.nodes_of.get(id(part.target), []) if type(part) is Deferred else []
            ways = [way for node in nodes if not is_narrow(node) for way in self.parents[node]]
            if len(ways) == 1 and id(part.target) not in found:
                view = part.rule(part.target, part.detail, None)
                if type(view) is Node and is_narrow(view):
                    found[id(part.target)] = view
                    todo += view.values
        return found


def is_narrow(node: Node) -> bool:
    """Whether it is a view of some attributes, and not of the whole object."""
    return node.kind == kinds.VIEW and "" not in (node.labels or ())


def _is_code(obj: Any) -> bool:
    """Nothing that takes a function or a class reads a count from it unasked."""
    return issubclass(type(obj), (type, FunctionType))


def _computes_a_name(operation: Any) -> bool:
    if (operation.name, operation.arg) != ("global", "getattr"):
        return False
    calls = operation.users
    return not all(len(call.inputs) > 2 and call.inputs[2].name == "const" for call in calls)
