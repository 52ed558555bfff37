"""GNSS and barometer, whose stamps need only be right to some tenths of a second."""

from collections import deque
from collections.abc import Iterable
from statistics import median_low

from cairn_core.clocks.stamps import OTHER_EPOCH_NS

_NOTABLE = 5  # samples; fewer are strays


class Follower:
    """It is on the clock of the camera or of the motion sensor; or else its arrival tells its clock."""

    def __init__(self) -> None:
        self.own_shift_ns = 0
        self._shift_ns = self._on_its_own = 0
        self._now_ns: int | None = None
        self._lags_ns = deque([0], maxlen=15)

    @property
    def has_own_clock(self) -> bool:
        return self._on_its_own >= _NOTABLE

    def place(self, stamp_ns: int, now_ns: int, shifts_ns: Iterable[int]) -> int:
        """`now_ns` is the timeline's stamp as it arrived; `shifts_ns` lead there from the others' clocks."""
        advanced, self._now_ns = self._now_ns not in (None, now_ns), now_ns
        due_ns = now_ns - median_low(self._lags_ns) - stamp_ns
        known_ns = (self._shift_ns, 0, *shifts_ns)
        self._shift_ns = min(*known_ns, self.own_shift_ns, key=lambda shift_ns: abs(shift_ns - due_ns))
        if advanced and (not stamp_ns or abs(self._shift_ns - due_ns) > OTHER_EPOCH_NS):
            self._shift_ns = self.own_shift_ns = due_ns
        self._on_its_own += self._shift_ns == self.own_shift_ns and self._shift_ns not in known_ns[1:]
        if advanced and abs(self._shift_ns - due_ns) <= OTHER_EPOCH_NS:
            self._lags_ns.append(now_ns - stamp_ns - self._shift_ns)
        return stamp_ns + self._shift_ns
