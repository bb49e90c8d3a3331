"""Runs a command so that whoever started us can treat us as that command."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import NoReturn

# Stopping and continuing are left alone: a shell sends those to the whole process group.
_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGXCPU")


def run(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """The command's exit status, or minus the signal that ended it. It shares our open files."""
    if sys.platform == "win32":  # the console sends Ctrl-C to the command too
        signal.signal(signal.SIGINT, lambda *_: None)
        return subprocess.call(command, env=environment, close_fds=False)

    awaited = {signal.SIGCHLD, *(signal.Signals[name] for name in _PASSED_ON)}
    signal.signal(signal.SIGCHLD, lambda *_: None)  # an ignored signal may never be pending
    # They stay blocked to the end, so that a second Ctrl-C does not cut the summary short.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    child = subprocess.Popen(
        command,
        env=environment,
        close_fds=False,
        preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_SETMASK, mask),
    )
    with _witness(child.pid) as witness:
        while child.poll() is None:
            number = signal.sigwait(awaited)
            if number != signal.SIGCHLD and not witness.saw_it_reach_the_child(number):
                child.send_signal(number)
    return child.returncode


def exit_as(status: int) -> NoReturn:
    """End as the command did. A shell stops a script only if its command died of the Ctrl-C."""
    if status < 0 and sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # our core file would replace its
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        signal.raise_signal(-status)
        status = 128 - status  # the first process of a container survives that
    sys.exit(status)


class _Witness:
    """An idle process in our group, which tells a signal to the group from one to us alone.

    Ctrl-C and job schedulers signal the whole group. Passed on as well, the signal would arrive
    twice, and the second would interrupt the command as it saves its work.
    """

    def __init__(self, child: int, questions: int, answers: int) -> None:
        self._child, self._questions, self._answers = child, questions, answers

    def saw_it_reach_the_child(self, number: int) -> bool:
        try:
            os.write(self._questions, bytes([number]))
            seen = os.read(self._answers, 1) == bytes([True])
            return seen and os.getpgid(self._child) == os.getpgrp()
        except OSError:
            return False


@contextlib.contextmanager
def _witness(child: int) -> Iterator[_Witness]:
    read_question, write_question = os.pipe()
    read_answer, write_answer = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            os.close(write_question)
            _answer(read_question, write_answer)
            os.kill(child, signal.SIGKILL)  # we were killed, which could not be passed on
        finally:
            os._exit(0)
    os.close(read_question)
    os.close(write_answer)
    try:
        yield _Witness(child, write_question, read_answer)
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        os.close(write_question)
        os.close(read_answer)


def _answer(questions: int, answers: int) -> None:
    """Say of each signal whether it is pending here too, until the asker has gone."""
    while question := os.read(questions, 1):
        pending = question[0] in signal.sigpending()
        if pending:
            signal.sigwait({question[0]})
        os.write(answers, bytes([pending]))
