"""Every warning and notice in the source is explained in docs/messages.md, in its own words."""

import ast
import re
from collections import defaultdict

from support import ROOT

# The functions and exceptions whose arguments end up in a CacheWarning, or on stderr.
WARNERS = {
    "warn",
    "warn_once",
    "_warn",
    "_warn_once",
    "refusal_about",
    "tell",
    "Remark",
    "stop_reusing",
    "_stop",
    "Refusal",
    "unsure",
    "NotRowwiseError",
    "UnsendableError",
}
FEWEST_WORDS = 3  # shorter texts are labels, or the glue between two values


def last_name(node):
    return getattr(node, "attr", None) or getattr(node, "id", "")


class Source:
    """Follows each message back through variables, fields and functions, by their names."""

    def __init__(self, folder):
        self._messages = []
        self._scopes = {}  # by node: its function and its module
        self._folders = {}  # by module
        self._variables = defaultdict(list)  # by scope and name
        self._fields = defaultdict(list)  # by folder and name
        self._returned = defaultdict(list)
        for file in folder.rglob("*.py"):
            module = ast.parse(file.read_bytes())
            self._folders[module] = file.parent
            self._read(module, module, module)

    def _read(self, node, scope, module):
        self._scopes[node] = (scope, module)
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                scope = node
            case ast.Call() if last_name(node.func) in WARNERS:
                self._messages += node.args
            case ast.Assign():
                for target in node.targets:
                    self._assign(target, node.value, scope, module)
            case ast.AugAssign() | ast.AnnAssign() | ast.NamedExpr() if node.value:
                self._assign(node.target, node.value, scope, module)
            case ast.For():
                self._assign(node.target, node.iter, scope, module)
            case ast.keyword():
                self._fields[self._folders[module], node.arg].append(node.value)
            case ast.Return() if node.value:
                self._returned[scope.name].append(node.value)
        for child in ast.iter_child_nodes(node):
            self._read(child, scope, module)

    def _assign(self, target, value, scope, module):
        if isinstance(target, ast.Name):
            self._variables[scope, target.id].append(value)
        elif isinstance(target, ast.Attribute):
            self._fields[self._folders[module], target.attr].append(value)

    def _origins(self, node):
        function, module = self._scopes[node]
        match node:
            case ast.Name():
                return self._variables[function, node.id] or self._variables[module, node.id]
            case ast.Attribute():
                return self._fields[self._folders[module], node.attr]
            case ast.Call():
                return self._returned[last_name(node.func)] + node.args
            case ast.JoinedStr() | ast.BoolOp():
                return node.values
            case ast.FormattedValue(value=ast.Name()) | ast.Starred():
                return [node.value]
            case ast.IfExp():
                return [node.body, node.orelse]
            case ast.BinOp():
                return [node.left, node.right]
            case ast.Tuple() | ast.List():
                return node.elts
            case ast.ListComp():
                return [node.elt]
        return []

    def fixed_texts(self):
        pending, seen = list(self._messages), set()
        while pending:
            node = pending.pop()
            if node in seen:
                continue
            seen.add(node)
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value
            pending += self._origins(node)


def phrases(text):
    """The words between punctuation, since the page may break a message there."""
    for phrase in re.split(r"[.,:;()\[\]\"`]", text):
        if len(phrase.split()) >= FEWEST_WORDS:
            yield " ".join(phrase.split())


def test_every_warning_and_notice_is_explained():
    source = Source(ROOT / "src/fingerprint")
    wanted = {phrase for text in source.fixed_texts() for phrase in phrases(text)}
    # The search finds a message given directly, or through a list, a function or a field.
    assert wanted >= {
        "making it anew",
        "without seeding it",
        "keeps costing more than the function",
        "it has another key on a worker",
        "which will be computed again next time",
        "its state changed before they could be checked",
    }
    page = " ".join((ROOT / "docs/messages.md").read_text("utf-8").split())
    unexplained = sorted(phrase for phrase in wanted if phrase not in page)
    assert not unexplained, f"add these to docs/messages.md: {unexplained}"
