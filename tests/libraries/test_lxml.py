"""lxml's parsers and expressions count by every option, used or not."""

import pytest
from lxml import etree

import fingerprint as fp
from support import edit_tests

PRELUDE = "from lxml import etree, html\npage = '<p>a<!-- b --></p>'\n"
SAME = {
    "expression used": "obj = etree.XPath('//p[re:test(., \"a\")]', namespaces={'re': 'http://exslt.org/regular-expressions'})\n<<~ obj(etree.XML(page))>>",
    "parser used": "obj = html.HTMLParser(remove_comments=True)\n<<~ html.fromstring(page, parser=obj)>>",
    "parser fed and closed": "obj = etree.XMLParser()\n<<~ obj.feed(page); obj.close()>>",
}
DIFFER = {
    "path": "obj = etree.XPath('//<<p ~ b>>')",
    "namespace": "obj = etree.XPath('//x:p', namespaces={'x': '<<a ~ b>>'})",
    "namespace in the path": "obj = etree.ETXPath('//{<<a ~ b>>}p')",
    "extension": "obj = etree.XPath('f()', extensions={(None, 'f'): lambda context: <<1 ~ 2>>})",
    "regular expressions": "obj = etree.XPath('//p', regexp=<<True ~ False>>)",
    "smart strings": "obj = etree.XPath('//p', smart_strings=<<True ~ False>>)",
    "language": "obj = etree.<<XML ~ HTML>>Parser()",
    "encoding": "obj = etree.XMLParser(encoding='<<utf-8 ~ iso-8859-1>>')",
    "entities": "obj = etree.XMLParser(resolve_entities=<<True ~ 'internal'>>)",
    "target": "class T:\n    def close(self): return <<1 ~ 2>>\nobj = etree.XMLParser(target=T())",
    "element class": "class P(html.HtmlElement):\n    n = <<1 ~ 2>>\nobj = html.HTMLParser()\nobj.set_element_class_lookup(html.HtmlElementClassLookup({'p': P}))",
    "resolver": "class R(etree.Resolver):\n    n = <<1 ~ 2>>\nobj = etree.XMLParser()\nobj.resolvers.add(R())",
} | {
    option: f"obj = etree.XMLParser({option}=<<True ~ False>>)"
    for option in "recover huge_tree remove_blank_text remove_comments remove_pis strip_cdata collect_ids load_dtd".split()
}
test_same, test_differ, test_processes = edit_tests(SAME, DIFFER, PRELUDE)


def test_a_parser_in_the_middle_of_a_document_is_refused():
    parser = etree.XMLParser()
    parser.feed("<p>")
    with pytest.raises(fp.UnhashableError, match="what it has been fed"):
        fp.hash_object(parser)


def test_a_parser_with_a_schema_is_refused():
    schema = etree.XMLSchema(etree.XML('<schema xmlns="http://www.w3.org/2001/XMLSchema"/>'))
    with pytest.raises(fp.UnhashableError, match="XMLSchema"):
        fp.hash_object(etree.XMLParser(schema=schema))
