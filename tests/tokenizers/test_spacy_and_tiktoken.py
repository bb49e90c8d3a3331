from support import edit_tests

TIKTOKEN = """
import tiktoken
def make(order=range(256), special=256, swap=0):
    ranks = {bytes([n]): n ^ swap for n in order}
    return tiktoken.Encoding("toy", pat_str=".", mergeable_ranks=ranks, special_tokens={"<e>": special})
"""
SPACY = """
import spacy
spacy.util.fix_random_seed(0)
obj = spacy.blank("en")
obj.add_pipe("sentencizer")
ruler = obj.add_pipe("entity_ruler")
ruler.add_patterns([{"label": "A", "pattern": "Perth"}, {"label": "B", "pattern": [{"LOWER": "x"}]}])
"""
TRAINED = """
import spacy
spacy.util.fix_random_seed(SEED)
obj = spacy.blank("en")
obj.add_pipe("tagger").add_label("N")
obj.add_pipe("ner").add_label("PLACE")
obj.initialize()
"""
SAME = {
    "tiktoken order and use": TIKTOKEN
    + "obj = make(<<~ range(255, -1, -1)>>)\n<<~ obj.encode('a')>>",
    "spaCy after use": SPACY + "<<~ obj('Quokkas live near Perth. X marks it!')>>",
    "spaCy from disk": SPACY + "<<~ obj.to_disk('saved'); obj = spacy.load('saved')>>",
    "spaCy networks after use": TRAINED.replace("SEED", "0") + "<<~ obj('Quokkas live here.')>>",
}
DIFFER = {
    "tiktoken ranks": TIKTOKEN + "obj = make(swap=<<0 ~ 1>>)",
    "tiktoken special token": TIKTOKEN + "obj = make(special=<<256 ~ 257>>)",
    "spaCy pattern": SPACY + "ruler.add_patterns([{'label': 'A', 'pattern': '<<a ~ b>>'}])",
    "spaCy matcher": SPACY + "<<~ ruler.matcher.add('N', [[{'LIKE_NUM': True}]])>>",
    "spaCy stop word": SPACY + "obj.vocab['quokka'].is_stop = <<False ~ True>>",
    "spaCy length": SPACY + "obj.max_length = <<5 ~ 6>>",
    "spaCy disabled pipe": SPACY + "<<~ obj.disable_pipe('sentencizer')>>",
    "spaCy punctuation": SPACY + "obj.get_pipe('sentencizer').punct_chars = {'<<. ~ !>>'}",
    "spaCy token_match": SPACY + "obj.tokenizer.token_match = lambda text: text == '<<a ~ b>>'",
    "spaCy weights": TRAINED.replace("SEED", "<<0 ~ 1>>"),
    "spaCy extension": SPACY
    + "spacy.tokens.Doc.set_extension('n', default=<<1 ~ 2>>, force=True)\n"
    + "nlp, obj = obj, lambda text: nlp(text)._.n",
}

test_same, test_differ, test_one_key_in_every_process = edit_tests(SAME, DIFFER)
