"""What only an installed copy can show."""

import subprocess
import sysconfig

import pytest

import fingerprint as fp
from support import ROOT, python, write


@pytest.mark.parametrize("how", [[], ["--editable"]], ids=["wheel", "editable"])
def test_run_reaches_children_that_lose_their_pythonpath(here, monkeypatch, how):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    python("-m", "venv", "--without-pip", "env")
    python("-m", "pip", "--python", "env", "install", "--no-deps", *how, ROOT)
    (site,) = here.glob("env/lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))  # borrow our dependencies
    assert list(site.glob(f"dataset_fingerprint-{fp.__version__}.dist-info"))

    write("import datasets; datasets.Dataset.from_dict({'n': [1]}).map(lambda row: {'m': 2})")
    script = "PYTHONPATH=. env/bin/python main.py && env/bin/python -I main.py"
    command = ["env/bin/fingerprint", "run", "sh", "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "fingerprint: 1 hit, 1 miss;" in done.stderr

    # Outside the command, nothing of ours starts.
    code = "import sys; print([name for name in sys.modules if '_fingerprint' in name])"
    assert subprocess.check_output(["env/bin/python", "-c", code], text=True) == "[]\n"
