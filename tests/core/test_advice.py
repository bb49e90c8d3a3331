"""The error for an unreadable object says where it is, and its advice is safe to paste."""

import pickle
import sqlite3
import textwrap
import types

import pytest

import fingerprint as fp


class Model:
    """All that it knows is behind a handle."""

    def __init__(self, **settings):
        self.handle, self._words = sqlite3.connect(":memory:"), None
        vars(self).update(settings)


class WordPiece(Model):
    def tokenize(self, text):
        return self.handle


def refusal(action, *arguments):
    with pytest.raises(fp.UnhashableError) as caught:
        action(*arguments)
    return caught.value


def paste_pin(error, file="its/file", **variables):
    code = textwrap.dedent("\n".join(error.fix.splitlines()[1:3]))
    exec(code.replace("its/file", file), variables)


@pytest.fixture
def files(here):
    for name in ("a.bin", "b.bin", "vocab.txt"):
        (here / name).write_text(name)


def test_the_error_gives_path_type_and_a_fix_that_works(files):
    settings = {"stages": [{"rows": (n for n in range(3))}]}

    def step():
        return settings

    error = pickle.loads(pickle.dumps(refusal(fp.hash_object, step)))
    assert (error.path, error.type) == ("step → settings['stages'][0]['rows']", "generator")
    assert error.path in str(error)
    paste_pin(error, "a.bin", settings=settings)
    assert fp.hash_object(step)
    assert list(settings["stages"][0]["rows"]) == [0, 1, 2]


def pinned_key(model, file):
    error = refusal(fp.hash_object, lambda: model)
    assert "register" not in error.fix
    paste_pin(error, file, model=model)
    return fp.hash_object(lambda: model)


def test_the_object_that_the_user_holds_is_pinned_by_its_file(files):
    model = Model()
    assert 'pin(model, File("its/file"))' in refusal(fp.hash_object, lambda: model).fix
    assert pinned_key(Model(), "a.bin") == pinned_key(Model(), "a.bin")
    assert pinned_key(Model(), "a.bin") != pinned_key(Model(), "b.bin")


def test_a_pasted_pin_hides_no_setting(files):
    assert pinned_key(Model(lower=True), "a.bin") != pinned_key(Model(lower=False), "a.bin")


def test_a_pin_that_is_pasted_without_its_file_gives_no_key(here):
    model = Model()
    error = refusal(fp.hash_object, model)
    with pytest.raises(FileNotFoundError):
        paste_pin(error, obj=model)
    refusal(fp.hash_object, model)


def test_a_tokenizer_is_pinned_by_its_vocabulary(files):
    tokenizer = WordPiece()
    error = refusal(fp.hash_object, tokenizer)
    assert 'pin(tokenizer, File("vocab.txt"))' in str(error)
    paste_pin(error, tokenizer=tokenizer)
    assert fp.hash_object(tokenizer)


def test_the_suggested_ignore_works():
    log = sqlite3.connect(":memory:")

    def double(n, db):
        log.commit()
        return 2 * n

    ignored = []
    for _ in range(2):
        options = {}
        exec(
            refusal(fp.cached(double, ignore=ignored), 1, log).fix.splitlines()[-1].strip(), options
        )
        ignored = ignored + options["ignore"]
    assert sorted(ignored) == ["db", "log"]
    assert [fp.cached(double, ignore=ignored)(n, log) for n in (1, 2)] == [2, 4]


@pytest.mark.parametrize("holder", [lambda client: client, lambda c: lambda: (c.db, c.model)])
def test_the_rule_for_a_connection_in_an_attribute_works_as_pasted(holder):
    class Client:
        def __init__(self, model, **later):
            self.model, self.db = model, sqlite3.connect(":memory:")
            vars(self).update(later)

    def key(*arguments, **later):
        return fp.hash_object(holder(Client(*arguments, **later)))

    exec(refusal(key, "a").fix.splitlines()[-1].strip(), {"Client": Client})
    assert key("a") == key("a") != key("b")
    assert key("a", limit=1) != key("a", limit=2)


def test_no_rule_is_suggested_that_would_leave_nothing_or_change_a_library():
    namespace = types.SimpleNamespace(db=sqlite3.connect(":memory:"), limit=3)
    for obj in (Model(), namespace):
        assert "__fingerprint__" not in refusal(fp.hash_object, obj).fix


def test_names_reach_the_error_as_text():
    def fail(self):
        raise ValueError("\x1b[2J")

    odd = type("\x1b[31mA\nB", (), {"__reduce__": fail})
    error = refusal(fp.hash_object, Model(handle=None, **{"\x1b]0;x\a": odd()}))
    assert (error.path + error.type + error.reason).isprintable()
    assert "\\x1b[31mA\\nB" in error.type
    assert all(line.isprintable() for line in error.fix.split("\n"))
    compile(textwrap.dedent(error.fix.partition("\n")[2]), "fix", "exec", dont_inherit=True)
    assert "\nB" not in error.fix


def test_instances_that_are_nested_too_deeply_are_refused():
    chain = None
    for _ in range(100_001):
        chain = types.SimpleNamespace(next=chain)
    assert "levels deep" in refusal(fp.hash_object, chain).reason


def test_ignore_is_not_suggested_where_it_would_hide_more():
    settings = {"db": sqlite3.connect(":memory:"), "limit": 3}
    assert "ignore" not in refusal(fp.cached(lambda settings: 1), settings).fix


@pytest.mark.parametrize("secret", ["sk-Live4Secret", b"sk-Live4Secret"])
def test_a_dict_key_that_may_be_a_credential_is_not_printed(secret):
    clients = {"by_key": {secret: Model()}}
    error = refusal(fp.hash_object, lambda: clients)
    assert "Secret" not in str(error) + repr(error) + error.path
    assert error.path.startswith("<lambda> → clients['by_key'][#")
