"""Sharing evidence between adjacent cells, so that faint texture borrows from what is round it."""

import numpy as np

from cairn_core.jit import kernel

_SMOOTHNESS = 50.0  # per label squared, between adjacent cells
_EDGE = 0.22  # labels; a spring stretched this far has a quarter of its strength
_ROUNDS = 3  # each sets the springs anew, so that noise melts and true steps break free
_SWEEPS = 12
_MOMENTUM = 1.6  # Jacobi's method alone would need four times the sweeps
_DAMPING = 0.15  # without it a chequered error never dies


def smooth(labels: np.ndarray, information: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """Take the Gauss-Newton step, with springs between adjacent cells that let go across a depth edge."""
    own = information + np.float32(0.1)
    target = own * labels + np.clip(pull, -own, own)
    for _ in range(_ROUNDS):
        labels = relax(labels, own, target)
    return labels


@kernel
def relax(labels: np.ndarray, own: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Solve (own + springs) x = target, with the springs as `labels` stretch them."""
    height, width = labels.shape
    right, down = np.zeros((height + 1, width + 1), np.float32), np.zeros((height + 1, width + 1), np.float32)
    now, before = np.zeros((height + 2, width + 2), np.float32), np.zeros((height + 2, width + 2), np.float32)
    scale, gain = np.empty((height, width), np.float32), np.float32(_MOMENTUM * (1 - _DAMPING))
    of_before, of_now = np.float32(1 - _MOMENTUM), np.float32(_MOMENTUM * _DAMPING)
    for y in range(height):
        for x in range(width - 1):
            right[y, x + 1] = _spring(labels[y, x + 1] - labels[y, x])
        if y < height - 1:
            for x in range(width):
                down[y + 1, x] = _spring(labels[y + 1, x] - labels[y, x])
        for x in range(width):
            now[y + 1, x + 1] = before[y + 1, x + 1] = labels[y, x]
        for x in range(width):
            scale[y, x] = gain / (own[y, x] + right[y, x] + right[y, x + 1] + down[y, x] + down[y + 1, x])
    for _ in range(_SWEEPS):
        for y in range(height):
            for x in range(width):
                beside = right[y, x] * now[y + 1, x] + right[y, x + 1] * now[y + 1, x + 2]
                beside += down[y, x] * now[y, x + 1] + down[y + 1, x] * now[y + 2, x + 1]
                kept = of_before * before[y + 1, x + 1] + of_now * now[y + 1, x + 1]
                before[y + 1, x + 1] = kept + (target[y, x] + beside) * scale[y, x]
        now, before = before, now
    for y in range(height):
        for x in range(width):
            scale[y, x] = now[y + 1, x + 1]
    return scale


@kernel
def _spring(gap: np.float32) -> np.float32:
    stretch = np.float32(1) + gap * gap * np.float32(1 / _EDGE**2)
    return np.float32(_SMOOTHNESS) / (stretch * stretch)
