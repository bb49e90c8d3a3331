"""MeCab, jieba and NLTK: one key before and after first use, and another for other words."""

import shutil
import zipfile

import fugashi
import jieba
import nltk
import pytest
import unidic_lite
from nltk.corpus.reader import WordListCorpusReader
from nltk.corpus.util import LazyCorpusLoader

import fingerprint as fp
from support import edit_tests, python, write

PRELUDE = """
import fugashi, jieba, nltk, pathlib, transformers
pathlib.Path("vocab.txt").write_text("[PAD]\\n[UNK]\\n[CLS]\\n[SEP]\\n[MASK]\\n猫\\n", "utf-8")
def bert(**options):
    options["mecab_dic"] = "unidic_lite"
    return transformers.BertJapaneseTokenizer("vocab.txt", word_tokenizer_type="mecab", mecab_kwargs=options)
def cutter(words="茶壶 10 n\\n很热 5 a\\n", name="words.txt"):
    pathlib.Path(name).write_text(words, "utf-8")
    tokenizer = jieba.Tokenizer(name)
    tokenizer.tmp_dir = "."
    return tokenizer
"""
SAME = {
    "Japanese BERT used": "obj = bert()\n<<~ obj('猫が寝る')>>",
    "tagger used": "obj = fugashi.Tagger()\n<<~ words = obj('猫が寝る')>>",
    "jieba loaded": "obj = cutter()\n<<~ obj.lcut('茶壶很热')>>",
    "jieba's file renamed": "obj = cutter(name='<<a ~ b>>.txt').lcut",
    "jieba's tags taken over": "import jieba.posseg\nobj = jieba.posseg.POSTokenizer(cutter())\nobj.add_word('蓝色', 3, 'x')\n<<~ obj.lcut('蓝色')>>",
    "pattern compiled": "obj = nltk.RegexpTokenizer(r'\\w+')\n<<~ obj.tokenize('a b')>>",
    "sentences split": "obj = nltk.PunktSentenceTokenizer()\n<<~ obj.tokenize('See J. Bach. He is no. 1. Yes.')>>",
    "stemmers used": "obj = [nltk.PorterStemmer(), nltk.SnowballStemmer('english')]\n<<~ [each.stem('running') for each in obj]>>",
    "tweets split": "obj = nltk.TweetTokenizer()\n<<~ obj.tokenize('hi :-)')>>",
}
DIFFER = {
    "Japanese BERT's setting": "obj = bert(normalize_text=<<True ~ False>>)",
    "output format": "obj = fugashi.Tagger('<<~ -Owakati>>')",
    "grouping": "obj = fugashi.Tagger('<<~ -M 3>>')",
    "feature wrapper": "from unidic_lite import DICDIR as D\nobj = fugashi.GenericTagger(f'-d {D} -r {D}/mecabrc', fugashi.UnidicFeatures<<17 ~ 26>>)",
    "jieba's file": "obj = cutter('<<茶 ~ 壶>> 1\\n')",
    "jieba's added word": "obj = cutter()\nobj.add_word('<<蓝色 ~ 绿色>>', 3)",
    "jieba's frequency": "obj = cutter()\nobj.add_word('茶壶', <<3 ~ 4>>)",
    "jieba's tag": "import jieba.posseg\nobj = jieba.posseg.POSTokenizer(cutter())\nobj.add_word('蓝色', 3, '<<x ~ y>>')",
    "pattern": "obj = nltk.RegexpTokenizer('<<a ~ b>>')\nobj.tokenize('')",
    "abbreviation": "obj = nltk.PunktSentenceTokenizer()\nobj._params.abbrev_types.add('<<dr ~ mr>>')",
    "context of a word": "obj = nltk.PunktSentenceTokenizer()\nobj._params.add_ortho_context('bach', <<2 ~ 4>>)",
}
test_same, test_differ, test_processes = edit_tests(SAME, DIFFER, PRELUDE)


def test_hashing_a_tagger_leaves_its_last_words_alone():
    tagger = fugashi.Tagger()
    words = tagger("猫が寝る")
    fp.hash_object(tagger)
    assert [word.feature.lemma for word in words] == ["猫", "が", "寝る"]


def test_a_taggers_dictionary_counts_by_content(here):
    def key(folder, settings):
        shutil.copytree(
            unidic_lite.DICDIR, folder, copy_function=lambda old, new: (here / new).symlink_to(old)
        )
        text = (here / folder / "dicrc").read_bytes()
        (here / folder / "dicrc").unlink()
        (here / folder / "dicrc").write_bytes(text + settings)
        return fp.hash_object(fugashi.GenericTagger(f"-d {folder} -r {folder}/mecabrc"))

    assert key("a", b"") == key("b", b"") != key("c", b"\nnode-format-mine = %m\n")


def test_jiebas_module_counts_by_what_has_been_added_to_it(here):
    write("""
        import jieba, jieba.analyse, jieba.posseg, fingerprint as fp
        jieba.dt.tmp_dir = "."
        step = lambda text: (jieba.lcut(text), jieba.posseg.lcut(text), jieba.analyse.tfidf(text))
        keys = []
        for change in (
            lambda: None,
            lambda: jieba.add_word("蓝色茶壶", 9),
            lambda: jieba.add_word("蓝色茶壶", 9, "x"),
            lambda: jieba.del_word("茶壶"),
            lambda: jieba.analyse.default_tfidf.stop_words.add("很热"),
        ):
            change()
            keys.append(fp.hash_object(step))
            step("蓝色茶壶很热")
            assert fp.hash_object(step) == keys[-1], len(keys)
        assert len(set(keys)) == len(keys)
    """)
    python("main.py")


def test_hashing_does_not_load_jiebas_dictionary():
    tokenizer = jieba.Tokenizer()
    fp.hash_object(tokenizer)
    assert not tokenizer.initialized


@pytest.fixture(params=["folder", "zip"])
def corpus(request, tmp_path, monkeypatch):
    """Writes a corpus, and returns a loader for it as `nltk.corpus` makes them."""

    def make(words, place="data"):
        folder = tmp_path / place / "corpora"
        folder.mkdir(parents=True, exist_ok=True)
        monkeypatch.setattr(nltk.data, "path", [str(folder.parent)])
        if request.param == "zip":
            with zipfile.ZipFile(folder / "stops.zip", "w") as archive:
                archive.writestr(zipfile.ZipInfo("stops/"), "")
                archive.writestr(zipfile.ZipInfo("stops/english"), words)
        else:
            write(words, folder / "stops", first="english")
        return LazyCorpusLoader("stops", WordListCorpusReader, r"\w+", encoding="utf8")

    return make


def test_a_corpus_has_one_key_before_and_after_it_loads(corpus):
    stops = corpus("a\nthe\n")
    step = lambda: (stops.words("english"), stops.root)
    before = fp.snapshot([stops, step])
    assert type(stops) is LazyCorpusLoader, "hashing loaded it"
    assert step()[0] == ["a", "the"]
    assert not fp.diff(before, [stops, step])


def test_a_corpus_counts_by_content_and_not_by_place(corpus):
    key = lambda words, place: fp.hash_object(corpus(words, place))
    assert key("a\n", "one") == key("a\n", "two") != key("the\n", "three")


def test_a_function_that_loads_a_corpus_is_cached(corpus, tally):
    def run(words):
        stops = corpus(words)

        @fp.cached
        def clean(text):
            tally()
            return [word for word in text.split() if word not in stops.words("english")]

        return [clean("the cat"), clean("a dog")]

    assert run("the\n") == run("the\n") == [["cat"], ["a", "dog"]]
    assert tally.count == 2
    assert run("a\n") == [["the", "cat"], ["dog"]]


def test_wordnet_has_one_key_before_and_after_it_loads(tmp_path, monkeypatch):
    from nltk.corpus import wordnet

    folder = tmp_path / "corpora" / "wordnet"
    for part in ("noun", "verb", "adj", "adv"):
        for name in (f"index.{part}", f"data.{part}", f"{part}.exc", "index.sense"):
            write("", folder, first=name)
    write("00 noun.animal 1\n", folder, first="lexnames")
    write("cat n 1 0 1 0 00000000\n", folder, first="index.noun")
    write("00000000 00 n 01 cat 0 000 | a small animal\n", folder, first="data.noun")
    write("", tmp_path / "corpora" / "omw-1.4", first="README")
    monkeypatch.setattr(nltk.data, "path", [str(tmp_path)])
    lemmatizer = nltk.WordNetLemmatizer()
    step = lambda: wordnet.synsets(lemmatizer.lemmatize("cats"), wordnet.NOUN)[0].definition()
    before = fp.snapshot(step)
    try:
        assert step() == "a small animal"
        assert not fp.diff(before, step)
    finally:
        wordnet._unload()


def test_wordnet_is_keyed_without_its_data(monkeypatch):
    monkeypatch.setattr(nltk.data, "path", [])
    from nltk.corpus import stopwords, wordnet

    assert fp.hash_object(lambda: wordnet.NOUN) != fp.hash_object(lambda: stopwords.NOUN)
