"""The globals that pytest adds to a module whose assertions it rewrites."""

from .traces import Traces

TRACES = Traces(module_variables=("@py_builtins", "@pytest_ar"))
