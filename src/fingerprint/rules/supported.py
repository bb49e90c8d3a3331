"""The libraries that have rules: where those are, and the oldest version that they can read."""

from __future__ import annotations

import re
import time
import traceback
from typing import Any, NamedTuple

from ..hashing.blame import explainers
from ..hashing.registry import load_on_sight
from ..origins.libraries import library_of_module

# A file that has changed since then may not be what an object was loaded from.
IMPORTED_AT = time.time()


class Support(NamedTuple):
    oldest: str
    modules: str  # below this package, with spaces between


# By top-level package. An older version is not refused until a rule fails on it, since many of its
# objects can still be read. One with no version comes with Python, or with another here.
LIBRARIES = {
    "accelerate": Support("1.1", "models.accelerate"),
    "ahocorasick": Support("2.1", "tokenizers.ahocorasick"),
    "anthropic": Support("0.18", "clients.model_apis"),
    "datasets": Support("2.21", "data.datasets data.streams"),
    "dspy": Support("3.5", "clients.dspy"),
    "fasttext": Support("0.9.2", "models.fasttext"),
    "fasttext_pybind": Support("", "models.fasttext"),
    "fugashi": Support("1.3", "tokenizers.fugashi"),
    "http": Support("", "clients.cookies"),
    "httpcore": Support("", "clients.httpx"),
    "httpcore2": Support("", "clients.httpx"),
    "httpx": Support("0.25", "clients.httpx"),
    "httpx2": Support("", "clients.httpx"),
    "jaxlib": Support("0.6", "models.jax"),
    "jieba": Support("0.42", "tokenizers.jieba"),
    "jinja2": Support("3.0", "data.jinja"),
    "lxml": Support("5.0", "data.lxml"),
    "mako": Support("1.2", "data.mako"),
    "networkx": Support("3.0", "data.networkx"),
    "nltk": Support("3.8", "tokenizers.nltk"),
    "numba": Support("0.58", "models.numba"),
    "numpy": Support("1.25", "data.numpy"),
    "onnxruntime": Support("1.16", "models.onnxruntime"),
    "openai": Support("1.10", "clients.model_apis"),
    "pandas": Support("2.1", "data.pandas"),
    "PIL": Support("9.3", "data.pillow"),
    "polars": Support("1.3", "data.polars data.polars_expressions"),
    "pyarrow": Support("16", "data.arrow"),
    "pydantic": Support("2.0", "code.pydantic"),
    "requests": Support("2.28", "clients.requests"),
    "scipy": Support("1.13", "data.scipy"),
    "sentencepiece": Support("0.1.99", "tokenizers.sentencepiece"),
    "sklearn": Support("1.4", "models.sklearn"),
    "spacy": Support("3.7", "tokenizers.spacy"),
    "sqlalchemy": Support("1.4", "clients.sqlalchemy"),
    "Stemmer": Support("2.2", "tokenizers.pystemmer"),
    "tenacity": Support("8.2", "clients.tenacity"),
    "thinc": Support("", "tokenizers.spacy"),
    "tiktoken": Support("0.4", "tokenizers.tiktoken"),
    "tokenizers": Support("0.13.3", "tokenizers.rust"),
    "torch": Support("2.6", "models.torch"),
    "torchtext": Support("0.18", "tokenizers.torchtext"),
    "transformers": Support(
        "4.33", "tokenizers.transformers models.transformers models.processors"
    ),
    "urllib3": Support("", "clients.requests"),
}


def _modules(support: Support) -> tuple[str, ...]:
    return tuple(f"{__package__}.{name}" for name in support.modules.split())


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def too_old(error: Exception, obj: Any) -> str | None:
    """The reason to give, if an error passed through the rule for a library that is too old."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for frame in reversed(frames):
        for package, support in LIBRARIES.items():
            if not frame.f_globals.get("__name__", "").startswith(_modules(support)):
                continue
            library = library_of_module(package)
            if library and library.version and _release(library.version) < _release(support.oldest):
                return (
                    f"{library.name} {library.version} is too old to read; "
                    f'upgrade it: pip install "{library.name}>={support.oldest}"'
                )
    return None


explainers.append(too_old)
for _package, _support in LIBRARIES.items():
    for _module in _modules(_support):
        load_on_sight(_package, _module)
