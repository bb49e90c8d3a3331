"""Equal objects of everyday libraries have equal keys, whatever the hash seed, clock or address."""

from support import edit_tests

PRELUDE = """
import os
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
import ahocorasick, albumentations as A, jsonschema, msgspec, numpy, symspellpy, tldextract
from datatrove.pipeline.filters import FineWebQualityFilter
from mako.template import Template
from markdown_it import MarkdownIt
def automaton(**words):
    found = ahocorasick.Automaton()
    for word, value in words.items():
        found.add_word(word, value)
    found.make_automaton()
    return found
"""
FLIP = "obj = A.Compose([A.HorizontalFlip(p=%s)], seed=%s)"
SAME = {
    "Markdown parser used": "obj = MarkdownIt()\n<<~ obj.render('> a')>>",
    "step timed": "obj = FineWebQualityFilter()\nwith obj.track_time(): pass",
    "Janome used": "import janome.tokenizer\nobj = janome.tokenizer.Tokenizer()\n<<~ list(obj.tokenize('猫です'))>>",
    "automaton used": "obj = automaton(cat=1, cab=2)\n<<~ list(obj.iter('a cat'))>>",
    "template used": "obj = Template('${a}')\n<<~ obj.render(a=1)>>",
    "validator used": "obj = jsonschema.Draft202012Validator({'type': 'string'})\n<<~ obj.is_valid(1)>>",
    "decoder used": "obj = msgspec.json.Decoder(int)\n<<~ obj.decode('1')>>",
}
DIFFER = {
    "Markdown's rules": "obj = MarkdownIt()\nobj.render('a')\n<<~ obj.enable('table')>>",
    "step's counts": "obj = FineWebQualityFilter()\n<<~ obj.stat_update('dropped')>>",
    "Janome's option": "import janome.tokenizer\nobj = janome.tokenizer.Tokenizer(wakati=<<True ~ False>>)",
    "classifier": "import nltk\nobj = nltk.NaiveBayesClassifier.train([({'a': 1, 'b': <<1 ~ 2>>}, 'x'), ({'c': 1}, 'y')])",
    "automaton's word": "obj = automaton(<<cat ~ cab>>=1)",
    "automaton's value": "obj = automaton(cat=<<1 ~ 2>>)",
    "template's text": "obj = Template('<<a ~ b>> ${a}')",
    "template's filter": "obj = Template('${a}', default_filters=['<<h ~ u>>'])",
    "template's import": "obj = Template('<%! from tools import f %>${f()}')\n## tools.py\ndef f(): return <<1 ~ 2>>",
    "schema": "obj = jsonschema.Draft202012Validator({'type': '<<string ~ number>>'})",
    "referenced schema": "from referencing import Registry\nfrom referencing.jsonschema import DRAFT7\nobj = Registry({name: DRAFT7.create_resource({'const': <<1 ~ 2>>}) for name in 'ab'})",
    "decoder's type": "obj = msgspec.json.Decoder(<<int ~ float>>)",
    "decoder's format": "obj = msgspec.<<json ~ msgpack>>.Decoder()",
    "encoder's option": "obj = msgspec.json.Encoder(order=<<None ~ 'sorted'>>)",
    "augmentation's chance": FLIP % ("<<0.1 ~ 0.2>>", 0),
    "augmentation's seed": FLIP % (0.5, "<<1 ~ 2>>"),
    "augmentation's target": FLIP % (0.5, 0) + "\nobj.add_targets({'other': '<<image ~ mask>>'})",
    "augmentation drawn from": FLIP % (0.5, 0)
    + "\n<<~ obj(image=numpy.zeros((2, 2, 3), 'uint8'))>>",
    "stop characters": "obj = FineWebQualityFilter(stop_chars=<<None ~ ('.',)>>)",
    "Markdown's terminator": "obj = MarkdownIt()\nobj.inline.add_terminator_char('<<a ~ b>>')",
    "dictionary": "obj = symspellpy.SymSpell()\nobj.create_dictionary_entry('<<cats ~ dogs>>', 1)",
    "suffixes": "obj = tldextract.TLDExtract(None, (), extra_suffixes=['<<a ~ b>>'])\nobj('x.org')",
}
test_same, test_differ, test_processes = edit_tests(SAME, DIFFER, PRELUDE)
