"""Live images that have come before, as from a bag that loops."""

import zlib

_REMEMBERED = 2**17  # over an hour at 30 Hz
_STRETCH = 8  # frames: one that comes again sooner is merely sent twice
_MOST_MISSED = 30  # in a row, the first time round
_SAMPLED_BYTES = 4096


class LoopWatch:
    """A stamp alone would not tell: a clock that is set back may give the same one to another picture."""

    def __init__(self) -> None:
        self.looping = False
        self._seen: dict[int, int] = {}  # each one's number, by its stamp and content
        self._count = self._missed = self._first_ns = self._last_ns = 0

    def repeats(self, stamp_ns: int, data: memoryview) -> bool:
        middle = len(data) // 2
        key = stamp_ns ^ zlib.crc32(data[middle : middle + _SAMPLED_BYTES])
        if key in self._seen:
            self.looping |= self._count - self._seen[key] > _STRETCH
            self._missed = 0
            return self.looping
        self._missed += 1
        self.looping &= self._first_ns <= stamp_ns <= self._last_ns and self._missed <= _MOST_MISSED
        if not self.looping:
            self._first_ns = min(self._first_ns, stamp_ns) if self._seen else stamp_ns
            self._last_ns, self._count = max(self._last_ns, stamp_ns), self._count + 1
            self._seen[key] = self._count
            if len(self._seen) > _REMEMBERED:
                self._seen = dict(list(self._seen.items())[_REMEMBERED // 2 :])
        return self.looping
