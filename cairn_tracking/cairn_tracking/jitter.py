"""Frames that are stamped on arrival, each some milliseconds off when it was taken."""

import numpy as np

from cairn_tracking.short import median

_LEAST_STEPS = 5
_LEAST_S, _MOST_S = 0.001, 0.02  # more is rather a camera with no beat
_SIGMAS_PER_MEDIAN = 1.48 / 3**0.5  # of the change between two steps, which share a stamp


def stamp_jitter_s(stamps_ns: np.ndarray) -> float:
    """The sigma of a step between frames. It is 0 for a camera whose beat is steady or changes slowly."""
    steps_s = np.diff(stamps_ns) * 1e-9
    steps_s = steps_s[steps_s > 0]
    if len(steps_s) < _LEAST_STEPS:
        return 0.0
    period_s = median(steps_s[steps_s < 1.5 * np.sort(steps_s)[len(steps_s) // 4]])  # many may be dropped
    misses_s = steps_s - np.rint(steps_s / period_s) * period_s
    sigma_s = _SIGMAS_PER_MEDIAN * median(abs(np.diff(misses_s)))
    return min(sigma_s, _MOST_S) if sigma_s > _LEAST_S else 0.0
