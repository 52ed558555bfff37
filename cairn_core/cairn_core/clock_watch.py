"""A live camera's stamps that go back: a bag that has looped, or a clock that was set."""

from array import array
from bisect import bisect_left
from typing import Literal

_JUMP_NS = 500_000_000
_RUN = 30  # frames in a row; fewer are strays, which tracking leaves out by itself
_REMEMBERED = 2**17  # over an hour at 30 Hz

Verdict = Literal["new", "seen", "new clock"]


class ClockWatch:
    def __init__(self) -> None:
        self.looping = False
        self._seen = array("q")  # sorted
        self._newest_ns = self._last_ns = self._behind = 0

    def judge(self, stamp_ns: int) -> Verdict:
        place = bisect_left(self._seen, stamp_ns)
        behind = stamp_ns < self._newest_ns - _JUMP_NS
        if place < len(self._seen) and self._seen[place] == stamp_ns:
            # One that is merely sent twice is no loop.
            self.looping |= stamp_ns != self._last_ns and abs(stamp_ns - self._newest_ns) > _JUMP_NS
            self._behind = 0
            return "seen" if self.looping else "new"
        self._seen.insert(place, stamp_ns)
        if len(self._seen) > _REMEMBERED:
            del self._seen[: _REMEMBERED // 2]
        self.looping &= behind
        self._behind = self._behind + 1 if behind else 0
        # It takes two stamps to move ahead, so that a stray one does not.
        self._newest_ns, self._last_ns = max(self._newest_ns, min(stamp_ns, self._last_ns)), stamp_ns
        if self._behind < _RUN:
            return "new"
        self._newest_ns, self._behind, self.looping = stamp_ns, 0, False
        return "new clock"
