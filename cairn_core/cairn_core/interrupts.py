"""Ctrl-C while numba compiles, or while files take their places."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_AGAIN_S = 0.01


@contextmanager
def never_swallowed() -> Iterator[None]:
    """No exception leaves a finaliser or a C callback, so a KeyboardInterrupt there is raised again."""
    swallowed = False

    def hook(unraisable: Any) -> None:
        nonlocal swallowed
        if unraisable.exc_type is KeyboardInterrupt:
            swallowed = True
            signal.setitimer(signal.ITIMER_REAL, _AGAIN_S)
        else:
            usual_hook(unraisable)

    usual_hook, sys.unraisablehook = sys.unraisablehook, hook
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        yield
    except Exception as error:
        if swallowed:  # it cut a callback short, and the compiler missed what that was to do
            raise KeyboardInterrupt from error
        raise
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        sys.unraisablehook = usual_hook


@contextmanager
def undisturbed() -> Iterator[None]:
    """For the last seconds: stopping then would only throw the work away."""
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
