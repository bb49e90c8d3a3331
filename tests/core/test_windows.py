"""What Windows does in a way of its own. Most of these hold on every system, and run there too."""

import gc
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from reruns import call, compare, rerun_tests

import fingerprint as fp
from fingerprint.inputs import context, events, spools
from fingerprint.rules import files, index
from fingerprint.store.layout import Address
from fingerprint.store.locks import KeyLock
from fingerprint.store.stores import open_store
from support import cases, python, spy

# Names are computed, so that no string in the key gives them away.
NAMES = "def at(name):\n    return os.path.join('data', name + '.txt')\n"
EDITED = "## data/a.txt\n<<one~two>>\n"
APPEARS = "## data/a.txt\none\n## data/b.<<tmp~txt>>\ntwo\n"
RENAMED = "## data/<<a~b>>.txt\none\n"
FOLDER_RENAMED = "## data/<<a~b>>/x.txt\none\n"
PRINT = "[sys.executable, '-S', '-c', 'import sys; print(open(sys.argv[1]).read())', %s]"
DATABASE = """
db = sqlite3.connect("rows.db", isolation_level=None)
if not db.execute("select * from sqlite_master").fetchall():
    db.execute("create table t(x)")
<<pass~db.execute("insert into t values (2)")>>
db.close()
"""
COUNT = "db = sqlite3.connect(%s)\nfound = db.execute('select count(*) from t').fetchall()\ndb.close()\nreturn found"


def job(body, files="", before="", arguments=""):
    return call(body, files, NAMES + before, arguments)


NOTICED = {
    # From 3.12 these are native, and do not go through `os.stat`.
    "exists": job("return os.path.exists(at('b'))", APPEARS),
    "lexists": job("return os.path.lexists(at('b'))", APPEARS),
    "isfile": job("return os.path.isfile(at('b'))", APPEARS),
    "isfile by keyword": job("return os.path.isfile(path=at('b'))", APPEARS),
    "isfile imported": job("return isfile(at('b'))", APPEARS, "from os.path import isfile"),
    "isdir": job("return os.path.isdir(at('b')[:-4])", FOLDER_RENAMED),
    "Path.exists": job("return Path(at('b')).exists()", APPEARS),
    "abspath": job("return os.path.abspath('x')[-3]", "## a/y\n## b/y\n", "os.chdir('<<a~b>>')"),
    "resolve": job("return Path('x').resolve().parent.name", "## a/y\n## b/y\n", "os.chdir('<<a~b>>')"),
    # A glob gives its matches with backslashes.
    "renamed match": job("return glob.glob(at('*'))", RENAMED),
    "renamed match, with slashes": job("return glob.glob('data/*.txt')", RENAMED),
    "renamed match, absolute": job("return glob.glob(os.path.abspath(at('*')))", RENAMED),
    "renamed match of a Path": job("return [p.name for p in Path('data').glob('*.txt')]", RENAMED),
    "renamed folder of a match": job("return glob.glob(os.path.join('data', '*', 'x.txt'))", FOLDER_RENAMED),
    "renamed folder, at any depth": job("return [p.parent.name for p in Path().rglob('x.txt')]", FOLDER_RENAMED),
    "renamed match of a File": job("return os.listdir('data')", RENAMED, arguments="fp.File(at('*'))"),
    # Each of these closes its file, since the test could not remove an open one.
    "os.open": job("f = os.open(at('a'), os.O_RDONLY)\ntext = os.read(f, 9)\nos.close(f)\nreturn text", EDITED),
    "sqlite": job(COUNT % "'rows' + os.extsep + 'db'", before=DATABASE),
    "sqlite by URI": job(COUNT % "Path('rows' + os.extsep + 'db').resolve().as_uri(), uri=True", before=DATABASE),
    # A command line is one string.
    "command": job(f"return subprocess.check_output({PRINT % 'at(x)'})", EDITED, arguments="'a'"),
    "command with a space": job(f"return subprocess.check_output({PRINT % 'at(x)'})", before="os.makedirs('data', exist_ok=True)\nPath(at('a b')).write_text('<<1~2>>')", arguments="'a b'"),
    # A file keeps its time of creation, which is what `os.stat` calls `st_ctime`.
    "edit that keeps size and time": job("return open(at('a')).read()", EDITED, "os.utime(at('a'), (1e9, 1e9))\nimport time\ntime.sleep(0.05)"),
}  # fmt: skip

REUSED = {
    "another file appears": job("return os.path.exists(at('c'))", APPEARS),
    "no match is renamed": job("return glob.glob(at('c*'))", RENAMED),
    "written by one spelling and read by another": job("Path('data/c.txt').write_text('x')\nreturn open(os.path.abspath(at('c'))).read()", EDITED),
    "waived by another spelling": job("return bool(open(at('a')).read())", EDITED).replace("@fp.cached", "@fp.cached(ignore=[os.path.abspath('data')])"),
}  # fmt: skip

test_noticed, test_reused = rerun_tests(NOTICED, REUSED)

NATIVE = "import ctypes\nc = ctypes.cdll.msvcrt\nbuffer = ctypes.create_string_buffer(9)\nfile = c._open(x.encode(), 0)\nc._read(file, buffer, 8)\nc._close(file)\nreturn buffer.value"
ONLY_THERE = {
    "shell": job("return subprocess.getoutput('type ' + at('a'))", EDITED),
    "shell with an absolute path": job("return subprocess.getoutput(f'type \"{os.path.abspath(at(x))}\"')", EDITED, arguments="'a'"),
    "file of a shell appears": job("return subprocess.getoutput('type ' + at('b'))", APPEARS),
    "shell glob": job("return subprocess.getoutput('dir /b ' + at('*'))", RENAMED),
    "shell variable": job("return subprocess.getoutput('echo %limit%')", before="os.environ['LIMIT'] = '<<3~5>>'"),
    "variable in another case": job("return os.getenv('limit')", before="os.environ['LIMIT'] = '<<3~5>>'"),
    "home": job("return Path.home().name", before="os.environ['USERPROFILE'] = 'C:/<<a~b>>'"),
    "glob in another case": job("return glob.glob('DATA/*.TXT')", RENAMED),
    "string argument": job(NATIVE, EDITED, arguments="at('a')"),
    "string argument with a drive": job(NATIVE, EDITED, arguments="os.path.abspath(at('a'))"),
    "string argument in another case": job(NATIVE, EDITED, arguments="at('a').upper()"),
}  # fmt: skip


@pytest.mark.windows
@cases(ONLY_THERE)
def test_noticed_on_windows(program):
    first, again, edited = compare(program)
    assert edited.result != first.result
    assert (first.warnings, again.misses) == ([], 0)


def test_an_unchanged_input_is_read_once(here, monkeypatch):
    (here / "data").write_bytes(bytes(1 << 20))
    assert index.settled(index.status_of("data"))
    work = fp.cached(lambda: os.path.getsize("data") + len(open("data", "rb").read()))  # noqa: SIM115
    first = work()
    reads = spy(monkeypatch, files, "opened")
    assert (work(), reads) == (first, [])


def test_a_lock_keeps_other_processes_from_its_key_alone():
    code = """
from fingerprint.store.layout import Address
from fingerprint.store.stores import open_store
print([open_store(None).local.lock(Address("fn-job", n * 32)).try_acquire() for n in "012"])
"""
    held, freed = (open_store(None).local.lock(Address("fn-job", n * 32)) for n in "01")
    assert held.try_acquire() and freed.try_acquire() and held.excludes
    freed.release()
    assert python("-c", code).stdout == "[False, True, True]\n"
    held.release()


@pytest.mark.parametrize(
    "paths", [(r"C:\locks", r"\\?\C:\locks"), (r"\\host\a\locks", r"\\?\UNC\host\a\locks")]
)
def test_a_lock_has_one_name_by_either_form_of_its_path(paths):
    assert len({KeyLock(path, "key", print).name for path in paths}) == 1


def test_workers_that_report_at_once_lose_nothing():
    spool, names = spools.Spool(), [str(n) for n in range(600)]
    relay = spools.Relay(spool.path, frozenset())
    context.live.discard(relay)
    report = lambda name: relay.take(events.Event(events.READ, events.FILE, name), frozenset())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(report, names))
    reported = [event.name for event, _ in spool.drain()]
    spool.close()
    assert sorted(reported) == sorted(names)


@pytest.mark.parametrize("use", [lambda: fp.cached(abs)(-1), lambda: fp.map(abs, [-1, -2])])
def test_a_store_can_be_removed_by_the_process_that_used_it(store, use):
    assert use() == use()
    gc.collect()  # which unmaps the rows that were read
    shutil.rmtree(store)
    assert not store.exists()
