"""Finds the start-up code for fingerprint-run.pth. Both are installed beside the package."""

import contextlib
import importlib.machinery
import os
import sys

# Importing the package itself would load dill into every program.
package = importlib.machinery.PathFinder.find_spec("fingerprint")
if package and package.origin:
    sys.path.append(os.path.join(os.path.dirname(package.origin), "cli", "startup"))
    with contextlib.suppress(ImportError):  # something else of that name comes first
        __import__("_fingerprint_run")
    sys.path.pop()
