import sys

from jupyter_client.manager import KernelManager

from support import python

CELLS = [
    "import json, re, sys\nimport fingerprint as fp",
    "SPACE = re.compile(' +')\nout = sys.stdout",
    "class Reader:\n    def read(self, path):\n        with open(path) as file:\n            return json.load(file)",
    "def step(path):\n    print(path, input, file=out)\n    return SPACE.sub(' ', Reader().read(path))",
    "print(fp.hash_object(step))",
]


def test_a_function_has_one_key_in_a_kernel_and_a_script(here):
    manager = KernelManager(ip="127.0.0.1")
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel()
    client, messages = manager.client(), []
    try:
        client.start_channels()
        client.wait_for_ready(120)
        for cell in [*CELLS, "fp.diff([1], [2])"]:
            client.execute_interactive(cell, output_hook=lambda m: messages.append(m["content"]))
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert "".join(m.get("text", "") for m in messages) == python("-c", "\n".join(CELLS)).stdout
    assert [m["data"]["text/plain"][-14:] for m in messages if "data" in m] == ["obj[0]   1 → 2"]
