"""The timeout of a call. A server's episodes share one thread, so a stuck tool would stop them all."""

import math
import signal
import threading
from collections.abc import Callable
from typing import TypeVar

CALL_SECONDS = 5.0
_REPEAT_SECONDS = 0.1
"""The alarm goes off again and again, in case the code that it interrupts swallows the error."""

T = TypeVar("T")


class TooSlow(BaseException):
    """A call timed out. This is no `Exception`, so that a tool's own handlers let it through."""


def interrupt_slow_tools() -> None:
    """Extend the timeout from SQL to Python code, for calls on the main thread.

    This takes over SIGALRM, so only commands and servers call it. Setting another handler undoes it.
    """
    signal.signal(signal.SIGALRM, _give_up)


def run_in_time(work: Callable[[], T], seconds: float) -> T:
    """Return the result of `work`. After `interrupt_slow_tools`, raise `TooSlow` if it takes too long."""
    if seconds == math.inf or not _owns_alarm():
        return work()

    signal.setitimer(signal.ITIMER_REAL, seconds, _REPEAT_SECONDS)
    try:
        return work()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _owns_alarm() -> bool:
    """Return whether this thread may set the process's one timer, which interrupts only the main thread."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    return is_main_thread and signal.getsignal(signal.SIGALRM) is _give_up


def _give_up(*_: object) -> None:
    raise TooSlow(f"the tool ran for more than {CALL_SECONDS:g} seconds")
