"""The tests that are left out on Windows, by the reason for it.

Each is a file in tests/core with the names of its tests or cases. `test_windows.py` has Windows' own
form of many of them.
"""

LEFT_OUT = {
    "It runs a Unix command or shell": {
        "test_inputs.py": [
            "subprocess", "subprocess in a folder", "subprocess elsewhere", "subprocess option",
            "subprocess folder", "tool on the PATH", "shell", "shell glob", "shell variable",
            "file of a subprocess appears", "match of a shell glob appears", "os.system",
            "environment of a subprocess", "temporary folder", "output of a subprocess",
            "edited by a subprocess",
        ],
    },
    "It reads through Unix's C library": {
        "test_inputs.py": ["File made inside", "string argument", "string in a list", "constant"],
    },
    "It needs what only Unix has, such as fork, resource, os.environb, $HOME or /dev/fd": {
        "test_inputs.py": ["environb", "home", "test_a_pipe_from_the_shell_is_not_stored"],
        "test_locks.py": [
            "test_pending_misses_take_no_file_descriptors",
            "test_a_forked_child_neither_holds_nor_frees_its_parents_lock",
        ],
    },
    "It removes or opens a file that it has left open, which Windows refuses": {
        "test_inputs.py": [
            "os.open", "sqlite", "sqlite with a WAL", "pinned database with a WAL",
            "checkpoint of a WAL", "rows inserted", "temporary file",
        ],
    },
    "Wine makes no symbolic links": {
        "test_inputs.py": ["link", "through a temporary link"],
    },
    "It counts on a speed that Wine does not have": {
        "test_locks.py": ["test_a_long_wait_says_for_whom"],
    },
}  # fmt: skip


def reason_to_leave_out(nodeid):
    path, _, name = nodeid.partition("::")
    test, _, case = name.removesuffix("]").partition("[")
    for reason, files in LEFT_OUT.items():
        if {test, case} & set(files.get(path.removeprefix("tests/core/"), ())):
            return reason
    return None
