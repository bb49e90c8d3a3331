"""A hit fills a table that other code reads, and not a memo that is only reported on."""

from reruns import compare

from support import cases

MEMO = """
import logging
stems = {}
def stem(word):
    if word not in stems: stems[word] = word.rstrip("s")
    return stems[word]
"""
RUN = "\nshow(list(map(fp.cached(stem), <<['cats', 'dogs'] ~ ['dogs', 'cats']>>)))\n"

NEEDED = {
    "a table that is never read back": """
stems = {}
def stem(word):
    if word not in stems: stems[word] = word.rstrip("s")
    return len(word)
RUN
show(stems)
""",
    "a default that is dropped": """
stems = {}
def stem(word): stems.setdefault(word, word.rstrip("s"))
RUN
show(stems)
""",
    "a later step": MEMO + "def later(word): return stems.get(word)\nRUN\nshow(later('cats'))",
    "its size in a later step": MEMO + "def later(n): return n + len(stems)\nRUN\nshow(later(1))",
    "a lambda": MEMO + "RUN\nshow(list(map(lambda word: stems.get(word), ['cats'])))",
    "a function that saves it": MEMO + "def saved(): return sorted(stems)\nRUN\nshow(saved())",
}


@cases(NEEDED)
def test_a_hit_fills_a_table_that_is_needed(program):
    first, again, _ = compare(program.replace("RUN", RUN))
    assert (first.warnings, again.misses) == ([], 0)


REPORTED = {
    "by the script": "print(len(stems))",
    "in a print": "def report(name): print(f'{name}: {len(stems):,} stems', stems)",
    "in a log": "def report(name): logging.info('%s: %d' % (name, len(stems)))",
    "in a summary": "def summary(): return len(stems)",
    "cleared": "def reset(why): stems.clear()",
}


@cases(REPORTED)
def test_a_memo_that_is_only_reported_on_serves_in_any_order(program):
    first, reordered = compare(MEMO + program + RUN, (0, 1))
    assert (first.warnings, reordered.misses) == ([], 0)


def test_a_table_of_an_object_s_own_methods_is_filled():
    program = """
class Converter:
    def __init__(self): self.ways = {}
    def upper(self, text): return text.upper()
    def way(self, name): return self.ways.setdefault(name, getattr(self, name))
converter = Converter()
show(fp.map(lambda text: converter.way("upper")(text), <<"ab" ~ "abc">>), list(converter.ways))
"""
    first, again, _ = compare(program)
    assert (first.warnings, again.misses) == ([], 0)
