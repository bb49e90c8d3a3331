"""What a call reads and writes without being told to."""

import pytest
from reruns import call, compare, rerun_tests

from support import cases

# Names are computed, so that no string in the key gives them away.
NAMES = "def at(name):\n    return f'data/{name}.txt'\n"
EDITED = "## data/a.txt\n<<one~three>>\n## data/b.txt\ntwo\n"
OTHER_EDITED = "## data/a.txt\none\n## data/b.txt\n<<two~three>>\n"
ADDED = "## data/a.txt\none\n## data/b.<<tmp~txt>>\ntwo\n"
PLUGIN = "## steps.py\nfrom deep import mark\nclass Step:\n    def go(self):\n        return mark()\n## deep.py\ndef mark():\n    return <<1~2>>\n"
COMMENTED_PLUGIN = "## steps.py\nclass Step:  # <<old~new>>\n    def go(self):\n        return 1\n"
DATABASE = """
db = sqlite3.connect("rows.db", isolation_level=None)
if not db.execute("select * from sqlite_master").fetchall():
    db.executescript("pragma journal_mode=%s; create table t(x); insert into t values (1)")
<<pass~db.execute("insert into t values (2)")>>
"""
COUNT = (
    "return sqlite3.connect('rows' + os.extsep + 'db').execute('select count(*) from t').fetchone()"
)
NATIVE = "import ctypes\nlibc = ctypes.CDLL(None)\nbuffer = ctypes.create_string_buffer(9)\nlibc.read(libc.open(%s.encode(), 0), buffer, 8)\nreturn buffer.value"


def job(body, files="", before="", arguments=""):
    return call(body, files, NAMES + before, arguments)


def variable(body, before=""):
    return job(body, before=f"os.environ['LIMIT'] = '<<3~5>>'\n{before}")


NOTICED = {
    "open": job("return open(at('a')).read()", EDITED),
    "os.open": job("return os.read(os.open(at('a'), os.O_RDONLY), 9)", EDITED),
    "opened to update": job("return open(at('a'), 'r+').read()", EDITED),
    "a+ and seek": job("f = open(at('a'), 'a+')\nf.seek(0)\nreturn f.read()", EDITED),
    "linecache": job("return linecache.getline(at('a'), 1)", EDITED, "import linecache\nlinecache.clearcache()"),
    "through a temporary link": job("with tempfile.TemporaryDirectory() as d:\n    os.symlink(x, d + '/in')\n    return open(d + '/in/a.txt').read()", EDITED, arguments="os.path.abspath('data')"),
    "subprocess in a folder": job("return subprocess.check_output(['ls'], cwd='data')", ADDED),
    "tool on the PATH": job("return subprocess.check_output(['tool'])", "## bin/tool\n#!/bin/sh\necho <<1~2>>\n", "os.chmod('bin/tool', 0o755)\nos.environ['PATH'] += ':' + os.path.abspath('bin')"),
    "failed write": job("try:\n    return Path('data/c').write_text('x')\nexcept OSError:\n    pass", before="<<pass~os.mkdir('data')>>"),
    "command line": job("import argparse\nreturn argparse.ArgumentParser().parse_known_args()[1]", before="saved = sys.argv[1:]\nsys.argv[1:] = ['<<1~2>>']") + "sys.argv[1:] = saved",
    "pinned database with a WAL": job("return db.execute('select count(*) from t').fetchone()", before=DATABASE % "wal" + "fp.pin(db, fp.File('rows.db'))"),
    "bytes path": job("return open(at('a').encode()).read()", EDITED),
    "beside the script": job("return (Path(__file__).parent / at('a')).read_text()", EDITED),
    "package data": job("import pkgutil\nreturn pkgutil.get_data('data', 'a' + '.txt')", EDITED + "## data/__init__.py\n"),
    "after chdir": job("import contextlib\nwith contextlib.chdir('data'):\n    return open(at('a')[5:]).read()", EDITED),
    "copied": job("return open(shutil.copy(at('a'), 'copy')).read()", EDITED),
    "File made inside": job("fp.File('data')\n" + NATIVE % "at('a')", EDITED),
    "string argument": job(NATIVE % "x", EDITED, arguments="at('a')"),
    "string in a list": job(NATIVE % "x[0]['path']", EDITED, arguments="[{'path': at('a')}] * 200"),
    "constant": job(NATIVE % "'data/a.txt'", EDITED),
    "listdir": job("return sorted(os.listdir('data'))", ADDED),
    "walk": job("return [sorted(names) for _, _, names in os.walk('data')]", ADDED),
    "iterdir": job("return sorted(map(str, Path('data').iterdir()))", ADDED),
    "glob": job("return sorted(glob.glob('d*/*.txt'))", ADDED),
    "glob from a root": job("return sorted(glob.glob('*.txt', root_dir='data'))", ADDED),
    "recursive glob": job("return sorted(glob.glob('**/*.txt', recursive=True))", ADDED),
    "rglob": job("return sorted(map(str, Path().rglob('*.txt')))", ADDED),
    "failed open": job("try:\n    return open(at('b')).read()\nexcept OSError:\n    pass", ADDED),
    "exists": job("return exists(at('b'))", ADDED, "from os.path import exists"),
    "Path.is_file": job("return Path(at('b')).is_file()", ADDED),
    "access": job("return os.access(at('b'), os.R_OK)", ADDED),
    "getsize": job("return os.path.getsize(at('a'))", EDITED),
    "stat": job("return Path(at('a')).stat().st_size", EDITED),
    "DirEntry.stat": job("return sum(e.stat().st_size for e in os.scandir('data'))", EDITED),
    "getmtime": job("return os.path.getmtime(at('a'))", EDITED, "os.utime(at('a'), (1, <<1~2>>))"),
    "link": job("return os.path.basename(os.path.realpath(x))", OTHER_EDITED, "Path('last').unlink(True)\nos.symlink(at('<<a~b>>'), 'last')", "os.getcwd() + '/last'"),
    "sqlite": job(COUNT, before=DATABASE % "delete"),
    "sqlite with a WAL": job(COUNT, before=DATABASE % "wal"),
    "subprocess": job("return subprocess.check_output(['cat', at('a')])", EDITED),
    "subprocess elsewhere": job("return subprocess.check_output(['cat', at('a')[5:]], cwd='data')", EDITED),
    "subprocess option": job("return subprocess.check_output(['dd', 'status=none', 'if=' + at('a')])", EDITED),
    "subprocess folder": job("return subprocess.run(['grep', '-r', 'one', 'data']).returncode", EDITED),
    "shell": job("return os.popen('cat <%s|sort' % at('a')).read()", EDITED),
    "file of a subprocess appears": job("return subprocess.run(['cat', at('b')], capture_output=True).stdout", ADDED),
    "match of a shell glob appears": job("return subprocess.getoutput('cat data/b*.txt')", ADDED),
    "shell glob": job("return subprocess.getoutput('cat data/*.txt')", ADDED),
    "os.system": job("return os.system('grep -q one ' + at('a'))", EDITED),
    "shell variable": variable("return subprocess.getoutput('echo $LIMIT')"),
    "environ": variable("return os.environ['LIMIT']"),
    "getenv": variable("return getenv('LIMIT')", "from os import getenv"),
    "environb": variable("return os.environb[b'LIMIT']"),
    "expandvars": variable("return os.path.expandvars('$LIMIT')"),
    "copy of the environment": variable("return dict(os.environ)['LIMIT']"),
    "variable appears": job("return [n for n in os.environ if n[:4] == 'APP_']", before="<<pass~os.environ['APP_X'] = ''>>"),
    "home": job("return str(Path.home())", before="os.environ['HOME'] = '/<<a~b>>'"),
    "working directory": job("return os.getcwd()[-1]", "## a/x\n## b/x\n", "os.chdir('<<a~b>>')"),
    "decimal": job("return str(Decimal(1) / 3)", before="from decimal import *\nsetcontext(Context(<<3~5>>))") + "setcontext(DefaultContext)",
    "unpickled": job("return pickle.loads(x).go()", PLUGIN, arguments=r"b'csteps\nStep\n)R.'"),
    "located": job("import pydoc\nreturn pydoc.locate(x)().go()", PLUGIN, arguments="'steps.Step'"),
    "resolved": job("import pkgutil\nreturn pkgutil.resolve_name(x)().go()", PLUGIN, "import steps", "'steps:Step'"),
    "run by path": job("import runpy\nreturn runpy.run_path(at('a'))['n']", "## data/a.txt\nn = <<1~2>>\n"),
    "output deleted": job("Path(at('c')).write_text('x')", EDITED, "<<pass~os.remove(at('c'))>>").replace("work()\n#", "work(), open(at('c')).read(), <<0~1>>\n#"),
    "lru_cache": job("return load()", EDITED, "import functools\n@functools.cache\ndef load():\n    return open(at('a')).read()", "1").replace("work(1)", "work(1), work(2)"),
    "memo": job("if 'a' not in memo:\n    memo['a'] = open(at('a')).read()\nreturn memo['a']", EDITED, "memo = {}", "1").replace("work(1)", "work(1), work(2)"),
    "inner hit": job("return inner()", EDITED, "@fp.cached\ndef inner():\n    return open(at('a')).read()\ninner()"),
    "inner Path": job("return inner(Path(at('a')))", EDITED, "@fp.cached\ndef inner(p):\n    return p.read_text()\ninner(Path(at('a')))"),
    "inner File": job("return inner(fp.File(at('a')))", EDITED, "@fp.cached\ndef inner(p):\n    return open(p).read()\ninner(fp.File(at('a')))"),
    "Path read beside one written": job("x[1].write_text(x[0].read_text())\nreturn x[0].read_text()", EDITED, arguments="(Path(at('a')), Path('out'))"),
    "library function": "result = fp.cached(os.path.getsize)('data/a.txt')\n" + EDITED,
}  # fmt: skip

REUSED = {
    "a log that is measured": job("Path('log').open('a').write('x')\nreturn os.path.getsize('log') > 99"),
    "another file": job("return open(at('a')).read()", OTHER_EDITED),
    "another kind of file": job("return glob.glob('data/*.txt')", "## data/b.<<tmp~csv>>\n"),
    "another kind, recursively": job("return list(Path('data').rglob('*.txt'))", "## data/b.<<tmp~csv>>\n"),
    "content of a listed file": job("return sorted(os.listdir('data'))", EDITED),
    "content of a file that exists": job("return os.path.exists(at('a'))", EDITED),
    "time of a file whose size counts": job("return os.stat(at('a')).st_size", OTHER_EDITED, "os.utime(at('a'), (1, <<1~2>>))"),
    "comment beside __file__": job("return __file__  # <<old~new>>"),
    "another variable": variable("return os.getenv('OTHER')"),
    "a library's variable": job("return shutil.get_terminal_size() and 1", before="os.environ['COLUMNS'] = '<<80~90>>'"),
    "environment of a subprocess": variable("return subprocess.check_output(['true'])"),
    "decimal unused": job("return 1 / 3", before="import decimal\ndecimal.getcontext().prec = <<3~28>>"),
    "comment in unpickled code": job("return pickle.loads(x).go()", COMMENTED_PLUGIN, arguments=r"b'csteps\nStep\n)R.'"),
    "moved": job("return [open(p).read() for p in glob.glob(at('*'))], os.path.relpath('x')", "## <<a~b>>/data/a.txt\none\n", "os.chdir('<<a~b>>')"),
    "moved File": job("return open(x).read()", "## <<a~b>>.txt\none\n", arguments="fp.File('<<a~b>>.txt')"),
    "moved folder": job("return [p.read_text() for p in Path(x).iterdir()]", "## <<a~b>>/x\none\n", arguments="fp.File('<<a~b>>')"),
    "temporary file": job("with tempfile.NamedTemporaryFile() as f:\n    return open(f.name).read()"),
    "temporary folder": job("with tempfile.TemporaryDirectory() as d:\n    os.system(f'mkdir {d}/s; echo > {d}/s/x')\n    return os.listdir(d), open(d + '/s/x').read()"),
    "scratch file": job("Path('scratch').write_text('x')\ntext = open('scratch').read()\nos.remove('scratch')\nreturn text"),
    "output": job("os.makedirs('out/a', exist_ok=True)\nPath('out/a/x').write_text('x')"),
    "output that was there": job("Path(x).write_text('x')", before="<<Path('out.txt').write_text('old')~pass>>", arguments="'out.txt'"),
    "output renamed into place": job("f, name = tempfile.mkstemp(dir='.')\nos.close(f)\nos.replace(name, 'out')"),
    "output folder made anew": job("shutil.rmtree('out', ignore_errors=True)\nshutil.copytree('data', 'out')", "## data/a\n"),
    "output of a subprocess": job("subprocess.run(['sort', at('a'), '-o', 'out.txt'])", OTHER_EDITED),
    "output as a Path": job("x.write_text('x')", arguments="Path('out')"),
    "folder made if absent": job("if not os.path.exists('out'):\n    os.makedirs('out')\nPath('out/x').write_text('x')"),
    "log": job("print('x', file=open(x, 'a'))", "## run.log\n<<a~b>>\n", arguments="'run.log'"),
    "log opened a+": job("print('x', file=open('run.log', 'a+'))", "## run.log\n<<a~b>>\n"),
    "log as a Path": job("print('x', file=x.open('a'))", arguments="Path('run.log')"),
    "log of a shell": job("os.system('echo x >> run.log')", "## run.log\n<<a~b>>\n"),
    "traceback": job("import traceback\nreturn len(traceback.format_stack()) > 0  # <<old~new>>"),
    "system files": job("return bool(open('/dev/urandom', 'rb').read(1))"),
    "checkpoint of a WAL": job(COUNT, before=(DATABASE % "wal").replace("insert into t values (2)", "pragma wal_checkpoint(truncate)")),
    "waived variable": variable("return bool(os.getenv('LIMIT'))").replace("@fp.cached", "@fp.cached(ignore=['$LIM*'])"),
    "waived files": job("return bool(open(at('a')).read())", EDITED).replace("@fp.cached", "@fp.cached(ignore=['./data/*'])"),
    "waived Path": job("return bool(x.read_text())", EDITED, arguments="Path(at('a'))").replace("@fp.cached", "@fp.cached(ignore=['./data/*'])"),
}  # fmt: skip

test_noticed, test_reused = rerun_tests(NOTICED, REUSED)

# A second run of each would do something else than the first.
UNREPEATABLE = {
    "marker": job("found = os.path.exists('done')\nPath('done').touch()\nreturn found"),
    "folder as a marker": job("if os.path.exists('out'):\n    return 1\nos.mkdir('out')"),
    "exclusive": job("try:\n    open('lock', 'x').close()\nexcept FileExistsError:\n    return 1"),
    "counter": job("p = Path('n')\np.write_text(p.read_text() + 'x' if p.exists() else '')\nreturn p.read_text()"),
    "appended and read": job("print(file=open('log', 'a'))\nreturn open('log').read()"),
    "data appended": job("import gzip\nwith gzip.open('o.gz', 'at') as f:\n    f.write('x')", before="Path('o.gz').unlink(True)") + "result = os.path.exists('o.gz')",
    "rows inserted": job("db = sqlite3.connect('a.db')\ndb.executescript('create table if not exists t(x); insert into t values (1)')\nreturn db.execute('select count(*) from t').fetchone()"),
    "edited by a subprocess": job("subprocess.run(['sed', '-i', 's/o/oo/', at('a')])", EDITED).replace("work()\n#", "work(), work(), open(at('a')).read()\n#"),
    "removed": job("os.remove(at('a'))", EDITED).replace("work()\n#", "work(), os.path.exists(at('a'))\n#"),
    "variable set": job("os.environ['MODE'] = 'x'") + "result = os.getenv('MODE')",
    "directory changed": job("os.chdir('data')", EDITED).replace("work()\n#", "work(), os.getcwd()\n#"),
    "setting changed": job("getcontext().prec = 3", before="from decimal import *") + "result = getcontext().prec\nsetcontext(DefaultContext)",
    "waiver removed": job("return open(at('a')).read()", EDITED).replace("@fp.cached", "@fp.cached(<<ignore='./data/*'~>>)"),
}  # fmt: skip


@cases(UNREPEATABLE)
def test_a_call_that_a_hit_could_not_stand_for_runs_again(program):
    _, *later = compare(program)
    assert any(run.misses for run in later)


@pytest.mark.parametrize("argument", ["'data/a.txt'", "Path('data/a.txt')"])
@pytest.mark.parametrize("restored", [False, True])
def test_a_file_that_changes_meanwhile_is_not_recorded(argument, restored):
    edit = "def edit(text):\n    with inputs.unwatched():\n        Path(at('a')).write_text(text)\n"
    body = "f = open(x)\nedit('other')\ntext = f.read()\n"
    if restored:
        body += "edit('one\\n')\n"
    before = "from fingerprint import inputs\n" + edit
    first, _ = compare(job(body + "return text", OTHER_EDITED, before, argument), (0, 0))
    assert len(first.warnings) == 1
    assert "data/a.txt changed while it ran" in first.warnings[0]


def test_a_call_that_sets_a_variable_says_why_it_is_not_stored():
    first, _ = compare(job("os.environ['MODE'] = 'x'"), (0, 0))
    (warning,) = first.warnings
    assert "it sets $MODE" in warning and "ignore=['$MODE']" in warning


def test_a_pipe_from_the_shell_is_not_stored():
    before = "source, sink = os.pipe()\nos.write(sink, b'<<1~2>>')\nos.close(sink)"
    program = job("return open(x).read()", before=before, arguments="f'/dev/fd/{source}'")
    first, _ = compare(program + "os.close(source)", (0, 1))
    assert "not a regular file" in first.warnings[0]
