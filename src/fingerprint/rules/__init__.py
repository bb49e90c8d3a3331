"""The built-in rules, a module per family. Importing this package registers them."""

from ..hashing.registry import load_on_sight
from . import files, instances
from .builtin import containers, inert, patterns, standard
from .code import classes, functions, libraries, methods, modules, wrappers

__all__ = [
    "classes",
    "containers",
    "files",
    "functions",
    "inert",
    "instances",
    "libraries",
    "methods",
    "modules",
    "patterns",
    "standard",
    "wrappers",
]

for _package, _module in {
    "datasets": "data.datasets",
    "numpy": "data.numpy",
    "pandas": "data.pandas",
    "PIL": "data.pillow",
    "polars": "data.polars",
    "pyarrow": "data.arrow",
    "pydantic": "code.pydantic",
    "scipy": "data.scipy",
    "sentencepiece": "tokenizers.sentencepiece",
    "sklearn": "models.sklearn",
    "spacy": "tokenizers.spacy",
    "thinc": "tokenizers.spacy",
    "tiktoken": "tokenizers.tiktoken",
    "tokenizers": "tokenizers.rust",
    "torch": "models.torch",
    "torchtext": "tokenizers.torchtext",
    "transformers": "tokenizers.transformers",
}.items():
    load_on_sight(_package, f"{__name__}.{_module}")
