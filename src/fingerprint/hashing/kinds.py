"""The kinds of node that more than one module knows. A kind is part of the key format.

A kind that only one rule makes, and nothing looks for, stays with that rule.
"""

# Plain data.
TOP = "top"
STR = "str"
BYTES = "bytes"
LIST = "list"
TUPLE = "tuple"
SET = "set"
FROZENSET = "frozenset"
DICT = "dict"
ENTRY = "entry"
VOCABULARY = "vocabulary"

# Code, and what it captures.
CODE = "code"
FUNCTION = "function"
METHOD = "method"
PARTIAL = "partial"
PROPERTY = "property"
DECORATED = "decorated"  # a static method or a class method
LRU_CACHE = "lru_cache"
COMPILED = "compiled"
CLASS = "class"
MODULE = "module"
VIEW = "view"
ABSENT = "absent"
IGNORED = "ignored"
LIBRARY = "library"
LIBRARY_FUNCTION = "library function"
LIBRARY_MODULE = "library module"
LIBRARY_CLASS = "library class"

# Objects.
OBJECT = "object"
TOKENIZER = "tokenizer"
REDUCED = "reduced"
RULED = "ruled"
PINNED = "pinned"
INERT = "inert"
UNREADABLE = "unreadable"
PATTERN = "pattern"
DECIMAL = "Decimal"  # like the kinds of lists and sets, it is made from the name of the class

# Files and tables.
PATH = "path"
FILE = "file"
FOLDER = "folder"
VALUES = "values"
ARRAY = "array"
TENSOR = "tensor"
FRAME = "frame"
TABLE = "table"
DATASET = "dataset"

# Cached calls.
CALL = "call"
CAPTURED_DATA = "captured data"
