"""jinja2 and networkx objects have one key, used or not."""

import os

import jinja2

import fingerprint as fp
from support import edit_tests

PRELUDE = """
import jinja2, networkx as nx
env = jinja2.Environment(loader=jinja2.DictLoader({"ask": "Q: {{ q }}", "tools": "{% macro m() %}x{% endmacro %}"}))
graph = nx.DiGraph([(1, 2), (2, 3)])
"""
FROM_FILE = (
    "\nobj = jinja2.Environment(loader=jinja2.FileSystemLoader('.')).get_template('ask')\n## ask\n"
)
SAME = {
    "environment used": "obj = env\n<<~ env.get_template('ask').render(q=1)>>",
    "overlay used": "obj = env.overlay(trim_blocks=True)\n<<~ obj.get_template('ask'); env.get_template('ask')>>",
    "macros used": "obj = env.get_template('tools')\n<<~ obj.module.m()>>",
    "template's file touched": "import os\n<<~ os.utime('ask', (1, 1))>>" + FROM_FILE + "Q",
    "graph read": "obj = graph\n<<~ list(graph.in_edges); graph.degree; graph.succ; nx.shortest_path(graph, 1, 3)>>",
    "graph read by a function": "obj = lambda: list(graph.nodes) + list(graph.edges)\n<<~ obj()>>",
    "subgraph read": "obj = graph.subgraph([1, 2])\n<<~ list(obj.edges)>>",
}
DIFFER = {
    "loader's text": "obj = env\nenv.loader.mapping['ask'] = '<<a ~ b>>'",
    "filter": "obj = env\nenv.filters['tidy'] = lambda text: text.<<strip ~ lower>>()",
    "global": "obj = env.get_template('ask')\nenv.globals['q'] = <<1 ~ 2>>",
    "escaping": "obj = env.overlay(autoescape=<<True ~ False>>)",
    "template's text": "obj = jinja2.Template('<<a ~ b>> {{ q }}')",
    "template's block": "obj = jinja2.Template('{% block a %}<<a ~ b>>{% endblock %}')",
    "template's file": FROM_FILE + "<<a ~ b>>",
    "edge's weight": "obj = graph\ngraph.edges[1, 2]['weight'] = <<1 ~ 2>>",
    "order of nodes": "obj = nx.Graph()\nobj.add_nodes_from('<<ab ~ ba>>')",
    "direction": "obj = nx.<<Graph ~ DiGraph>>(graph)",
}
test_same, test_differ, test_processes = edit_tests(SAME, DIFFER, PRELUDE)


def test_every_call_sees_an_edit_to_a_template_that_only_the_first_opened(here):
    env = jinja2.Environment(loader=jinja2.FileSystemLoader("."))
    render = fp.cached(lambda q: env.get_template("ask").render(q=q))
    (here / "ask").write_text("Q: {{ q }}")
    os.utime(here / "ask", (1, 1))
    assert [render(1), render(2)] == ["Q: 1", "Q: 2"]
    (here / "ask").write_text("Ask: {{ q }}")
    assert [render(2), render(1)] == ["Ask: 2", "Ask: 1"]
