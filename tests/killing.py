"""Commands in a process of their own, which is stopped at a chosen moment."""

import multiprocessing
import os
import signal
import sys

from shotfit.cli import main

# A fork is far quicker, but Windows has none and on macOS it is unsafe.
CONTEXT = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
WRITERS = ("writer.py", "checkpoints.py", "sorting.py", f"common{os.sep}files.py")


def lines_run(command, moment=None, how=None):
    """How many lines of the code that writes ran. At line `moment` it is signalled, or killed."""
    count = CONTEXT.RawValue("i")
    _in_child(command, _at_line, count, moment, how)
    return count.value


def dies(folder, command, calls):
    """Whether it made more calls on files than `calls`, at which it is killed."""
    return _in_child(command, _at_call, folder, calls) != 0


def _in_child(*arguments):
    (child := CONTEXT.Process(target=_run, args=arguments)).start()
    child.join()
    return child.exitcode


def _run(command, prepare, *arguments):
    try:
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)  # The parent's threads are not here.
        prepare(*arguments)
        main([str(word) for word in command])
    finally:
        os._exit(0)


def _kill():
    os.kill(os.getpid(), 9)  # SIGKILL, which Windows obeys but cannot name


def _at_line(count, moment, how):
    def trace(frame, event, _):
        count.value += event == "line"
        if event == "line" and count.value == moment:
            signal.raise_signal(how) if how else _kill()
        return trace if frame.f_code.co_filename.endswith(WRITERS) else None

    sys.settrace(trace)


def _at_call(folder, calls):
    left, watched = iter(range(calls)), set()

    def watch(frame, event, function):
        if frame.f_code.co_name == "write_atomically":  # Until then it has only read.
            watched.update(["open", "fsync", f"{os.name}.replace", "rename", "unlink", "chmod"])
            watched.update(["BufferedWriter.write", "BufferedWriter.flush"])
        if event != "c_call":
            return
        names = {function.__qualname__, f"{function.__module__}.{function.__name__}"}
        if names & watched and next(left, None) is None:
            _kill()

    os.chdir(folder)
    sys.setprofile(watch)
