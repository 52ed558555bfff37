"""A file as far as it was written. A power cut leaves one that is too short, or that ends in zeros."""

import os
import re
from collections.abc import Iterator
from typing import BinaryIO

from cairn_core.limits import MOST_MESSAGE_BYTES

_STEP = 2**16
_OWN_ZEROS = 16  # a compressed chunk may end in so many, and is lost without them


class Written:
    def __init__(self, file: BinaryIO):
        self._file = file
        self.size = file.seek(0, os.SEEK_END)
        end = self._zeros_begin()  # at worst, this cuts one message that was whole
        self.end = end if self.size - end > _OWN_ZEROS else self.size

    def read(self, start: int, count: int) -> bytes:
        """Fewer bytes, if that is past the end or the limit on a message."""
        count = min(count, self.end - start, MOST_MESSAGE_BYTES)
        return os.pread(self._file.fileno(), count, start) if count > 0 else b""

    def matches(self, pattern: re.Pattern[bytes], start: int) -> Iterator[tuple[int, re.Match[bytes]]]:
        """Of a short pattern, each with its place. One may come twice."""
        for at in range(start, self.end, _STEP // 2):
            for match in pattern.finditer(self.read(at, _STEP)):
                yield at + match.start(), match

    def _zeros_begin(self) -> int:
        for start in reversed(range(0, self.size, _STEP)):
            if written := os.pread(self._file.fileno(), _STEP, start).rstrip(b"\0"):
                return start + len(written)
        return 0
