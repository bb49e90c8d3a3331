"""Starts each Python below `fingerprint run`, which puts this folder first in PYTHONPATH.

Any Python may run this file, so it keeps to syntax that all of them know.
"""

import os
import sys

try:
    if sys.version_info >= (3, 11):  # noqa: UP036
        __import__("_fingerprint_run")
finally:
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]

# Now the one that this file hid. If there is none, Python expects the ImportError.
del sys.modules["sitecustomize"]
__import__("sitecustomize")
