"""Files that libraries read and write in native code, and their settings."""

import pytest
from reruns import call, compare, rerun_tests

from support import cases, python, write

# The name is computed, so that no string in the key gives it away.
NAME = "def at(ending):\n    return f'data{os.extsep}{ending}'\n"
FRAMES = "import pandas as pd, polars as pl, pyarrow as pa, duckdb\nimport pyarrow.csv, pyarrow.json, pyarrow.dataset, pyarrow.parquet as pq\nframe = pd.DataFrame({'n': [<<1~2>>]})\n"
PARQUET, CSV = (
    FRAMES + "frame.to_parquet(at('parquet'))",
    FRAMES + "frame.to_csv(at('csv'), index=False)",
)
FEATHER = FRAMES + "frame.to_feather(at('arrow'))"
FOLDER = FRAMES + "os.makedirs('parts', exist_ok=True)\nframe.to_parquet('parts/<<a~b>>.parquet')"
WEIGHTS = "import numpy, safetensors.numpy\nfrom safetensors import safe_open\nsafetensors.numpy.save_file({'w': numpy.ones(<<1~2>>)}, at('st'))"
WORDS = "from tokenizers import Tokenizer, models\nTokenizer(models.WordLevel({'a': <<0~1>>}, 'a')).save(at('json'))"
PIECES = "import sentencepiece as spm\nif not os.path.exists('<<a~b>>'):\n    open('<<a~b>>', 'w').close()\n    spm.SentencePieceTrainer.train(sentence_iterator=iter(['<<abc~bcd>>']), model_prefix='data', vocab_size=7, minloglevel=2)"
DATASETS = "from datasets import Dataset, load_dataset, load_from_disk\n"
LINES = '## <<a~a>>/data.jsonl\n{"n": <<1~22>>}\n'


def job(body, before, files=""):
    return call(body, files, NAME + before)


NOTICED = {
    "pandas parquet": job("return pd.read_parquet(at('parquet')).n.sum()", PARQUET),
    "pandas feather": job("return pd.read_feather(at('arrow')).n.sum()", FEATHER),
    "pandas folder": job("return pd.read_parquet('parts').n.sum()", FOLDER),
    "reader in a table": job("return READERS['p'](at('parquet')).to_pylist()", PARQUET + "\nREADERS = {'p': pq.read_table}"),
    "pyarrow csv": job("return read_csv(at('csv')).to_pylist()", CSV + "\nfrom pyarrow.csv import read_csv"),
    "pyarrow memory map": job("return pa.ipc.open_file(pa.memory_map(at('arrow'))).read_all().to_pylist()", FEATHER),
    "pyarrow dataset": job("return pyarrow.dataset.dataset('parts').to_table().to_pylist()", FOLDER),
    "polars": job("return read_csv(source=at('csv')).rows()", CSV + "\nfrom polars import read_csv"),
    "polars glob": job("return pl.scan_parquet('parts/*').collect().rows()", FOLDER),
    "duckdb sql": job("return duckdb.sql(f\"from '{at('csv')}'\").fetchall()", CSV),
    "duckdb bare name": job("return duckdb.execute(f\"select * from {at('csv')}\").fetchall()", CSV),
    "duckdb parameter": job("return duckdb.connect().execute('from read_csv(?)', [at('csv')]).fetchall()", CSV),
    "duckdb glob": job("return duckdb.sql(\"from 'parts/*.parquet' order by n\").fetchall()", FOLDER),
    "duckdb reader": job("return duckdb.read_parquet(at('parquet')).fetchall()", PARQUET),
    "duckdb variable": job("rows = pd.read_csv(at('csv'))\nreturn duckdb.connect().execute('from rows').fetchall(), duckdb.sql('from rows').fetchall(), duckdb.execute('from rows').fetchall()", CSV),
    "duckdb database": job("with duckdb.connect(at('db')) as db:\n    return db.sql('from t').fetchall()", "import duckdb\nwith duckdb.connect(at('db')) as made:\n    made.execute('create table if not exists <<t~u>> as select 1')\n    <<pass~made.execute('insert into t values (2)')>>"),
    "safetensors": job("return safetensors.numpy.load_file(at('st'))['w'].size", WEIGHTS),
    "safe_open": job("return safe_open(at('st'), 'np').get_tensor('w').size", WEIGHTS),
    "tokenizers": job("return Tokenizer.from_file(at('json')).get_vocab()", WORDS),
    "sentencepiece": job("return spm.SentencePieceProcessor(model_file=at('model')).encode('bc')", PIECES),
    "load_dataset": job("return load_dataset('json', data_dir='a')['train'][0]", DATASETS, LINES),
    "load_from_disk": job("return load_from_disk('rows')[0]", DATASETS + "Dataset.from_dict({'n': [<<1~2>>]}).save_to_disk('rows')"),
    "joblib": job("return Parallel(2)(delayed(Path(__file__).with_name(at('txt')).read_text)() for _ in range(9))", "from joblib import Parallel, delayed", "## data.txt\n<<a~b>>"),
    "pydantic-settings": job("return Options().limit", "from pydantic_settings import BaseSettings\nclass Options(BaseSettings):\n    limit: int = 1\n<<pass~os.environ['LIMIT'] = '2'>>"),
    "omegaconf": job("return OmegaConf.create({'a': '${oc.env:LIMIT}'}).a", "from omegaconf import OmegaConf\nos.environ['LIMIT'] = '<<1~2>>'"),
    "jinja2": job("return env.get_template(at('j2')).render()", "import jinja2\nenv = jinja2.Environment(loader=jinja2.FileSystemLoader('.'))", "## data.j2\n<<a~b>>"),
    "torch dtype": job("return str(torch.ones(1).dtype)", "import torch\ntorch.set_default_dtype(torch.float<<32~64>>)") + "torch.set_default_dtype(torch.float32)",
    "torch autocast": job("return str((torch.eye(2) @ torch.eye(2)).dtype)", "import torch").replace("result =", "with torch.autocast('cpu', enabled=<<False~True>>):\n    result ="),
    "scikit-learn": job("return sklearn.get_config()['working_memory']", "import sklearn").replace("result =", "with sklearn.config_context(<<~working_memory=1>>):\n    result ="),
}  # fmt: skip

MOVED = "\nos.chdir('<<a~b>>')"
REUSED = {
    "moved csv": job("return pd.read_csv(at('csv')).n.sum(), pl.read_csv(at('csv')).rows(), duckdb.read_csv(at('csv')).fetchall(), pyarrow.csv.read_csv(at('csv')).num_rows", FRAMES + MOVED, "## <<a~b>>/data.csv\nn\n1\n"),
    "moved parquet": job("return pd.read_parquet(at('parquet')).n.sum()", FRAMES + "<<os.mkdir('a')~os.rename('a', 'b')>>" + MOVED + "\npd.DataFrame({'n': [1]}).to_parquet(at('parquet'))"),
    "moved dataset": job("return load_dataset('json', data_files=at('jsonl'))['train'][0]", DATASETS + MOVED, "## <<a~b>>/data.jsonl\n{\"n\": 1}\n"),
    "dataset mapped by the library": job("return load_from_disk('rows').map(lambda row: {'m': 1})[0]", DATASETS + "<<Dataset.from_dict({'n': [1]}).save_to_disk('rows')~pass>>"),
    "pyarrow's own variable": job("return len(pa.array([1]))", FRAMES + "<<pass~os.environ['PYARROW_IGNORE_TIMEZONE'] = '1'>>"),
    "torch unused": job("return 1", "import torch").replace("result =", "with torch.autocast('cpu', enabled=<<True~False>>):\n    result ="),
}  # fmt: skip

test_noticed, test_reused = rerun_tests(NOTICED, REUSED)

WRITERS = {
    "pandas": "pd.DataFrame({'n': [1]}).to_parquet(at('out'))",
    "pandas partitions": "pd.DataFrame({'n': [1], 'm': [1]}).to_parquet(at('out'), partition_cols=['n'])",
    "pyarrow": "pyarrow.csv.write_csv(pa.table({'n': [1]}), at('out'))",
    "polars": "pl.DataFrame({'n': [1]}).write_csv(at('out'))",
    "polars sink": "pl.LazyFrame({'n': [1]}).sink_parquet(at('out'))",
    "duckdb": "duckdb.execute(f\"copy (select 1) to '{at('out')}'\")",
    "safetensors": "import numpy, safetensors.numpy\nsafetensors.numpy.save_file({'w': numpy.ones(1)}, at('out'))",
    "tokenizers": "import tokenizers\ntokenizers.Tokenizer(tokenizers.models.BPE()).save(at('out'))",
    "torch": "import torch\ntorch.save(torch.ones(1), at('out'))",
    "datasets": "import datasets\ndatasets.Dataset.from_dict({'n': [1]}).save_to_disk(at('out'))",
}  # fmt: skip


@cases(WRITERS)
def test_an_output_that_has_gone_is_written_again(program):
    program = job(program, FRAMES + "<<pass~os.system('rm -r data.out')>>")
    runs = compare(program + "result = os.path.exists(at('out'))")
    assert [(run.misses, run.warnings) for run in runs] == [(1, []), (0, []), (1, [])]


@pytest.mark.parametrize("reader", ["polars.read_csv", "pyarrow.csv.read_csv", "duckdb.read_csv"])
def test_a_library_that_is_first_imported_inside_the_call(here, reader):
    write(f"""
        import fingerprint as fp
        @fp.cached
        def count(name):
            import {reader.rpartition(".")[0]}
            return len({reader}(name + ".csv"))
        for rows in (1, 2):
            print("n" + "\\n1" * rows, file=open("a.csv", "w"), flush=True)
            print(count("a"))
    """)
    assert python("main.py").stdout.split() == ["1", "2"]
