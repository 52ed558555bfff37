"""Recordings and scans bring text of their own. On a terminal, its control characters would be commands."""

import re
import sys
from contextlib import AbstractContextManager, redirect_stdout
from typing import Any, TextIO

# Also what reverses the direction of the text, and the bytes of a file's name that are no UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def plain_stdout() -> AbstractContextManager:
    """Within this, all that is printed is made printable."""
    return redirect_stdout(_Plain(sys.stdout))


class _Plain:
    def __init__(self, stream: TextIO):
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(printable(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
