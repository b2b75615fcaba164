"""The ends of a run that are not the subject's doing: a signal, or this machine's trouble."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import psutil

from tensorproof.reference.storage.atomic import is_out_of_space
from tensorproof.reference.text import printable

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def ending_as_on_ctrl_c() -> Iterator[list[int]]:
    """Let SIGTERM and SIGHUP unwind the run too. Gives the list of the signals that arrived."""
    arrived: list[int] = []

    def interrupt(number: int, _frame: object) -> None:
        arrived.append(number)
        # A supervisor may repeat its signal, which must not break off the clean-up.
        if len(arrived) > 1 and number != signal.SIGINT:
            return
        if number != signal.SIGINT:
            _pass_on(number)
        raise KeyboardInterrupt

    with ExitStack() as stack:
        for number in _SIGNALS if threading.current_thread() is threading.main_thread() else ():
            # One that is ignored, as under nohup, stays so.
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                stack.callback(signal.signal, number, signal.signal(number, interrupt))
        yield arrived


def _pass_on(number: int) -> None:
    """Ctrl-C reaches xdist's workers too, as they are in our process group. The subject's worker is not."""
    for child in psutil.Process().children() if sys.platform != "win32" else ():
        with suppress(OSError, psutil.Error):
            if os.getpgid(child.pid) == os.getpgrp():
                child.send_signal(number)


def trouble_in(error: OSError) -> str:
    """One line on an error that the suite met while it ran the cases."""
    if is_out_of_space(error):
        return f"the temporary folder is full ({error.strerror}); TMPDIR names another"
    return printable(f"the run cannot go on: {error}")
