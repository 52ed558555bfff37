"""Sharing evidence between adjacent cells, so that faint texture borrows from what is round it."""

import numpy as np

from cairn_core.jit import kernel

_SMOOTHNESS = 14.0  # per label squared, between adjacent cells
_EDGE = 0.35  # labels; a spring stretched this far has a quarter of its strength
_SWEEPS = 12


@kernel
def smooth(labels: np.ndarray, information: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """Take the Gauss-Newton step, with springs between adjacent cells that let go across a depth edge."""
    height, width = labels.shape
    right, down = np.zeros((height + 1, width + 1), np.float32), np.zeros((height + 1, width + 1), np.float32)
    now, after = np.zeros((height + 2, width + 2), np.float32), np.zeros((height + 2, width + 2), np.float32)
    target, scale = np.empty((height, width), np.float32), np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width - 1):
            right[y, x + 1] = _spring(labels[y, x + 1] - labels[y, x])
        if y < height - 1:
            for x in range(width):
                down[y + 1, x] = _spring(labels[y + 1, x] - labels[y, x])
        for x in range(width):
            own = information[y, x] + np.float32(0.1)
            now[y + 1, x + 1] = labels[y, x]
            target[y, x] = own * labels[y, x] + min(max(pull[y, x], -own), own)
            scale[y, x] = np.float32(1) / (own + right[y, x] + right[y, x + 1] + down[y, x] + down[y + 1, x])
    for _ in range(_SWEEPS):
        for y in range(height):
            for x in range(width):
                beside = right[y, x] * now[y + 1, x] + right[y, x + 1] * now[y + 1, x + 2]
                beside += down[y, x] * now[y, x + 1] + down[y + 1, x] * now[y + 2, x + 1]
                after[y + 1, x + 1] = (target[y, x] + beside) * scale[y, x]
        now, after = after, now
    for y in range(height):
        for x in range(width):
            target[y, x] = now[y + 1, x + 1]
    return target


@kernel
def _spring(gap: np.float32) -> np.float32:
    stretch = np.float32(1) + gap * gap * np.float32(1 / _EDGE**2)
    return np.float32(_SMOOTHNESS) / (stretch * stretch)
