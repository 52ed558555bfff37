"""A hover makes no keyframes, so those that stereo holds back for later neighbours would wait for ever."""

import math
from collections import deque
from statistics import median_low

_LEAST_S = 1.5
_USUAL_GAPS = 3  # a slow flight is no hover


class Lull:
    def __init__(self) -> None:
        self._last_s = math.inf
        self._gaps_s = deque([0.0], maxlen=5)

    def note_keyframe(self, now_s: float) -> None:
        if now_s > self._last_s:
            self._gaps_s.append(now_s - self._last_s)
        self._last_s = now_s

    def has_come(self, now_s: float) -> bool:
        return now_s - self._last_s > max(_LEAST_S, _USUAL_GAPS * median_low(self._gaps_s))
