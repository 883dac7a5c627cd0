"""Time limits on a user's code, which load, a CPU quota and a suspension can't trip.

A limit holds for the CPU time of the thread and, separately, for the time that the thread is blocked.
The wall clock only says when to look at them.
"""

import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

SETUP_SECONDS = 900.0
"""The limit on an import, and on compiling a seed."""
GRACE_SECONDS = 5.0
"""Code that can't be interrupted ends a sandbox's process after twice its limit and this much more."""
_TICK_SECONDS = 0.05

T = TypeVar("T")

_running: dict[int | None, "Timer | None"] = {}
"""By thread, the innermost timer."""
_threads_with_alarm: set[int] = set()
"""The main thread, once `interrupt_slow_tools` has been called."""


class TooSlow(BaseException):
    """Code ran out of time. This is no `Exception`, so that the code's own handlers let it through."""


class Timer:
    """A time limit on one or more pieces of work. `subject` names the work in the error."""

    def __init__(self, seconds: float, subject: str) -> None:
        self.seconds = seconds
        self.blocked_seconds = 0.0
        self._subject = subject
        self._cpu_seconds = 0.0
        self._resumed_at = 0.0

    @property
    def seconds_used(self) -> float:
        """The work's CPU time or its blocked time, whichever is more. Only the work's thread may ask."""
        cpu_seconds = self._cpu_seconds + time.thread_time() - self._resumed_at
        return max(cpu_seconds, self.blocked_seconds)

    @property
    def is_up(self) -> bool:
        return self.seconds_used > self.seconds

    @property
    def fatal_seconds(self) -> float:
        return 2 * self.seconds + GRACE_SECONDS

    def error(self) -> TooSlow:
        verb = "was blocked" if self.blocked_seconds > self.seconds else "ran"
        return TooSlow(f"{self._subject} {verb} for more than {self.seconds:g} seconds")

    def run(self, work: Callable[[], T]) -> T:
        """Return the result of `work`, or raise `TooSlow`. A timer around this one stands still meanwhile."""
        thread = threading.get_ident()
        has_alarm = thread in _threads_with_alarm
        outer = _running.get(thread)
        if outer is not None and outer.is_up:  # A loop of imports would put its alarm off for ever.
            raise outer.error()

        self._resumed_at = time.thread_time()
        try:
            _running[thread] = self
            if has_alarm:
                _set_alarms(self)
            result = work()
        finally:
            _running[thread] = None  # First, so that no alarm interrupts the lines below.
            used = time.thread_time() - self._resumed_at
            self._cpu_seconds += used
            if outer is not None:
                outer._cpu_seconds -= used
            if has_alarm:
                _set_alarms(outer)
            _running[thread] = outer

        was_late = max(self._cpu_seconds, self.blocked_seconds) > self.seconds
        if was_late:  # Nothing could interrupt the work, or it swallowed the error.
            raise self.error()
        return result


def run_import(work: Callable[[], T]) -> T:
    """Return the result of an import, whose time counts against no tool and no check."""
    return Timer(SETUP_SECONDS, "an import").run(work)


def time_is_up() -> bool:
    """Return whether this thread's work is over its limit."""
    timer = _running.get(threading.get_ident())
    return timer is not None and timer.is_up


def interrupt_slow_tools(*, or_exit: bool = False) -> None:
    """Count the time that the main thread is blocked, and interrupt its Python code at the limit.

    This takes over SIGALRM, so only commands and servers call it.
    With `or_exit`, code that can't be interrupted ends the process, which only a sandbox can afford.
    """
    signal.signal(signal.SIGALRM, _interrupt_if_late)
    _threads_with_alarm.add(threading.get_ident())
    _sampler.may_exit = or_exit
    if _sampler.ident is None:
        _sampler.start()


def _set_alarms(timer: Timer | None) -> None:
    """Set the process's alarms for a timer, or clear them. They interrupt only the main thread."""
    seconds = 0.0
    fatal_seconds = 0.0
    if timer is not None and timer.seconds < math.inf:
        seconds = max(timer.seconds - timer.seconds_used, _TICK_SECONDS)
        fatal_seconds = timer.fatal_seconds

    signal.setitimer(signal.ITIMER_REAL, seconds, _TICK_SECONDS)
    if _sampler.may_exit:
        # This one counts CPU time, and its signal has no handler, so it ends even compiled code.
        signal.setitimer(signal.ITIMER_PROF, fatal_seconds)


def _interrupt_if_late(*_: object) -> None:
    timer = _running.get(threading.get_ident())
    if timer is not None and timer.is_up:
        raise timer.error()


class _BlockedTimeSampler(threading.Thread):
    """Counts a tick against the main thread's timer whenever it finds that thread blocked.

    A thread that waits for a CPU is not blocked, and a suspension stops the sampler too.
    """

    may_exit = False

    def run(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            timer = _running.get(threading.main_thread().ident)
            if timer is None or not _main_thread_is_blocked():
                continue

            timer.blocked_seconds += _TICK_SECONDS
            if self.may_exit and timer.blocked_seconds > timer.fatal_seconds:
                sys.stderr.write(f"{timer.error()}, and could not be interrupted.\n")
                os._exit(1)


_sampler = _BlockedTimeSampler(daemon=True)


def _main_thread_is_blocked() -> bool:
    """Return whether Linux has the main thread asleep. On a system without /proc, every tick counts."""
    try:
        # Opening the file hands the GIL back, so a thread that only waited for that is awake again.
        with Path("/proc/self/stat").open("rb", buffering=0) as file:
            status = file.read(200)
    except OSError:
        return True
    state = status.rpartition(b")")[2].split()[0]  # The program's name comes first, in parentheses.
    return state == b"S"
