"""The tests that are left out on Windows, by the reason for it.

A file of tests/core is given with the names of its tests or cases. test_windows.py has many of
them in a form that Windows can run.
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
        "test_upkeep.py": ["test_git_ignores_the_store_and_nothing_else"],
        "test_watching.py": ["test_a_word_that_only_looks_like_a_path_is_not_recorded_in_clear"],
    },
    "It reads through Unix's C library": {
        "test_inputs.py": ["File made inside", "string argument", "string in a list", "constant"],
    },
    "It needs what only Unix has, such as fork, resource, os.environb, $HOME or /dev/fd": {
        "test_files.py": ["test_a_pipe_is_refused_and_not_read"],
        "test_inputs.py": ["environb", "home", "test_a_pipe_from_the_shell_is_not_stored"],
        "test_locks.py": [
            "test_pending_misses_take_no_file_descriptors",
            "test_a_forked_child_neither_holds_nor_frees_its_parents_lock",
        ],
        "test_input_workers.py": ["fork", "forkserver"],
        "test_odd_stores.py": ["test_a_mount_may_refuse_chmod_and_utime"],
        "test_segments.py": ["test_a_merge_that_is_killed_loses_nothing"],
        "test_store.py": [
            "test_a_full_disk_warns_and_returns", "test_the_default_store_is_private",
            "test_a_kill_while_writing_leaves_nothing_wrong",
            "test_a_read_only_store_serves_hits_and_warns_on_a_miss",
        ],
    },
    "It removes or opens a file that is open, which Windows refuses": {
        "test_inputs.py": [
            "os.open", "sqlite", "sqlite with a WAL", "pinned database with a WAL",
            "checkpoint of a WAL", "rows inserted", "temporary file",
        ],
        "test_store.py": ["test_a_folder_that_vanishes_warns_and_returns"],
    },
    "It expects the empty file of locks to go, which stays on Windows": {
        "test_cache_cli.py": ["test_clear_leaves_other_files"],
    },
    "A reader may warn, and compute again, if an entry is removed as it opens it": {
        "test_cache_cli.py": ["test_clearing_is_safe_beside_a_reader"],
    },
    "Wine shows Linux's /proc, which Windows lacks": {
        "test_eviction.py": ["test_the_limit_spares_rows_while_they_may_be_mapped"],
    },
    "Wine makes no symbolic links": {
        "test_files.py": ["test_links_are_followed_but_not_round_a_loop"],
        "test_inputs.py": ["link", "through a temporary link"],
    },
    "It counts how often a file is opened, which Windows needs for a status too": {
        "test_index.py": ["test_a_new_process_does_not_read_an_unchanged_input"],
    },
    "It starts many processes or waits by the clock, and Wine is too slow for that": {
        "test_locks.py": ["test_a_long_wait_says_for_whom"],
        "test_segments.py": ["test_processes_share_one_functions_items_with_no_lock"],
        "test_store.py": [
            "test_eight_processes_compute_once", "test_versions_of_a_function_coexist",
            "test_another_process_takes_over_from_a_killed_one",
        ],
    },
}  # fmt: skip


def reason_to_leave_out(nodeid):
    path, _, name = nodeid.partition("::")
    test, _, case = name.removesuffix("]").partition("[")
    for reason, files in LEFT_OUT.items():
        if {test, case} & set(files.get(path.removeprefix("tests/core/"), ())):
            return reason
    return None
