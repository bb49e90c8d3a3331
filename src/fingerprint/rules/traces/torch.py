"""The mark that `torch.compile` puts on the function that it is given."""

from .traces import Traces

TRACES = Traces(function_attributes=("_is_torch_compile",))
