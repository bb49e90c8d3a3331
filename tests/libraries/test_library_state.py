"""Libraries' objects that change as they are used: a chain resumes, and cached calls hit."""

import pytest
from chains import assert_resumes
from reruns import assert_as_uncached

ROWS = ["The cats slept. Dogs ran!", "# Running\n\n*quickly*", "The cats slept. Dogs ran!", "x = 1"]
# Each name begins with the library that it needs.
USES = {
    "cachetools": """
        import cachetools
        @cachetools.cached(cachetools.LRUCache(2))
        def work(text): return text.upper()
    """,
    "datasketch": """
        from datasketch import MinHash, MinHashLSH
        index = MinHashLSH(num_perm=16, params=(4, 4))
        def work(text):
            sketch = MinHash(num_perm=16)
            sketch.update(text.encode())
            return index.query(sketch) or index.insert(text, sketch)
    """,
    "markdown": """
        import markdown
        md = markdown.Markdown(extensions=["tables"])
        def work(text): return md.reset().convert(text)
    """,
    "nltk": """
        from nltk.tokenize import RegexpTokenizer
        tokenizer = RegexpTokenizer(r"\\w+")
        def work(text): return tokenizer.tokenize(text)
    """,
    "pygments": """
        from pygments import formatters, highlight, lexers
        lexer, formatter = lexers.PythonLexer(), formatters.HtmlFormatter()
        def work(text): return highlight(text, lexer, formatter)
    """,
    "pysbd": """
        import pysbd
        segmenter = pysbd.Segmenter(language="en")
        def work(text): return segmenter.segment(text)
    """,
    "pysbd in an lru_cache": """
        import functools, pysbd
        @functools.lru_cache
        def segmenter(language): return pysbd.Segmenter(language=language)
        def work(text): return segmenter("en").segment(text)
    """,
    "pysbd on first use": """
        import pysbd
        segmenter = None
        def work(text):
            global segmenter
            if segmenter is None: segmenter = pysbd.Segmenter(language="en")
            return segmenter.segment(text)
    """,
    "sacrebleu": """
        from sacrebleu.metrics import BLEU
        bleu = BLEU(effective_order=True)
        def work(text): return bleu.sentence_score(text, ["The cats slept."]).score
    """,
    "snowballstemmer": """
        import snowballstemmer
        stemmer = snowballstemmer.stemmer("english")
        def work(text): return stemmer.stemWords(text.lower().split())
    """,
}


@pytest.fixture(params=USES)
def program(request):
    pytest.importorskip(request.param.split()[0])
    return USES[request.param]


def test_a_chain_resumes(program):
    assert_resumes(program, ROWS)


def test_cached_calls_hit_and_more_may_follow(program):
    calls = f"    show(list(map(fp.cached(lambda text: work(text)), {ROWS}[:<<3 ~ 4>>])))"
    first, second = assert_as_uncached(program + calls)
    assert (second.misses, first.warnings, second.warnings) == (1, [], [])
