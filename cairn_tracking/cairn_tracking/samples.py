"""A sensor's recent samples, in time order."""

import bisect
import math

import numpy as np

STRAY_NS = 500_000_000  # a stamp this far ahead of the next one is taken to be the wrong one of the two

_MOST = 2**18  # 20 minutes at 200 Hz: reached only with a dead camera, or parked


class Samples:
    def __init__(self, kind: np.dtype):
        self._table, self._count = np.empty(256, kind), 0
        self._newest_ns = -math.inf
        self.received = self.refused = 0

    def append(self, sample: tuple) -> None:
        """Repeated and backward stamps are counted and left out; so are those that prove far ahead."""
        self.received += 1
        if sample[0] < self._newest_ns - STRAY_NS:
            kept = self._after(sample[0] - 1)
            self._count, self.refused = kept, self.refused + self._count - kept
        elif self.reach(sample[0]):
            self.refused += 1
            return
        if self._count >= _MOST:
            self.forget_before(self._table["stamp_ns"][_MOST // 2])
        if self._count == len(self._table):
            self._table = np.concatenate([self._table, np.empty_like(self._table)])
        self._table[self._count], self._newest_ns = sample, sample[0]
        self._count += 1

    def reach(self, stamp_ns: int) -> bool:
        return stamp_ns <= self._newest_ns

    def covering(self, start_ns: int, end_ns: int) -> np.ndarray:
        return covering(self._table[: self._count], start_ns, end_ns)

    def between(self, after_ns: int, until_ns: int) -> np.ndarray:
        return self._table[self._after(after_ns) : self._after(until_ns)]

    def scale(self, column: str, factor: float) -> None:
        self._table[column][: self._count] *= factor

    def take_new(self) -> np.ndarray:
        table, self._count = self._table[: self._count].copy(), 0
        return table

    def forget_before(self, stamp_ns: int) -> None:
        """Tables handed out earlier stay valid."""
        first = max(self._after(stamp_ns) - 1, 0)
        self._table, self._count = self._table[first : self._count + 256].copy(), self._count - first

    def _after(self, stamp_ns: int) -> int:
        return bisect.bisect_right(self._table["stamp_ns"], stamp_ns, hi=self._count)


def covering(table: np.ndarray, start_ns: int, end_ns: int) -> np.ndarray:
    """The samples between two moments, and one beyond each where there is one."""
    stamps_ns = table["stamp_ns"]
    return table[
        max(bisect.bisect_right(stamps_ns, start_ns) - 1, 0) : bisect.bisect_left(stamps_ns, end_ns) + 1
    ]
