"""Finding a corner's first picture again under an affine warp, so that its track does not creep.

Inverse compositional alignment (Baker and Matthews 2004), blind to gain and offset.
"""

import math

import numpy as np

from cairn_core.jit import kernel

RADIUS = 8
SIDE = 2 * RADIUS + 3  # with a border for gradients
MARGIN_PX = RADIUS + 2
MAX_STRETCH = 1.7

_MIN_CORRELATION = 0.8
_MAX_SHIFT_PX = 2.0
_NOISE_MISMATCH = 0.01  # what a patch's correlation loses to the image's noise alone
_COMMON_SHARE = 0.3  # of a usual corner's variance, which no patch is sharp enough to escape
_PIXELS = (2 * RADIUS + 1) ** 2


def fit_inside(grey: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    return np.all((pixels >= MARGIN_PX) & (pixels < np.subtract(grey.shape[::-1], MARGIN_PX)), axis=1)


def cut(grey: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """(N, SIDE, SIDE) patches round whole pixels that lie MARGIN_PX inside the image."""
    corners = np.rint(pixels).astype(int) - SIDE // 2
    return np.lib.stride_tricks.sliding_window_view(grey, (SIDE, SIDE))[corners[:, 1], corners[:, 0]]


def prepare(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each patch with zero mean and unit norm, and the (6, pixels) matrix that turns an error into a step."""
    count, values = len(patches), patches.astype(np.float32)
    template = values[:, 1:-1, 1:-1].reshape(count, _PIXELS)
    template -= template.mean(axis=1, keepdims=True)
    norm = np.linalg.norm(template, axis=1, keepdims=True) + 1e-3
    template /= norm
    by_x = (values[:, 1:-1, 2:] - values[:, 1:-1, :-2]).reshape(count, _PIXELS) / (2 * norm)
    by_y = (values[:, 2:, 1:-1] - values[:, :-2, 1:-1]).reshape(count, _PIXELS) / (2 * norm)
    v, u = np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1].reshape(2, -1).astype(np.float32)
    jacobian = np.stack([by_x * u, by_x * v, by_x, by_y * u, by_y * v, by_y], axis=1)
    jacobian -= jacobian.mean(axis=2, keepdims=True)
    jacobian -= (jacobian @ template[:, :, None]) * template[:, None]
    # A bare corner looks the same at any size: damp the shape, so that it moves only where it shows.
    damping = np.diag([0.3, 0.3, 1e-4, 0.3, 0.3, 1e-4]).astype(np.float32)
    return template, np.linalg.inv(jacobian @ jacobian.swapaxes(1, 2) + damping) @ jacobian


def settle(grey: np.ndarray, templates: np.ndarray, solvers: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """Align the warps in place. Returns correlations; 0 unless they match, near where they began."""
    began = warps[:, :, 2].copy()
    correlations = align(grey, templates, solvers, warps)
    good = (correlations > _MIN_CORRELATION) & (np.hypot(*(warps[:, :, 2] - began).T) < _MAX_SHIFT_PX)
    stretch = np.linalg.norm(warps[:, :, :2], axis=1)
    return correlations * (
        good & (stretch.max(axis=1) < MAX_STRETCH) & (stretch.min(axis=1) > 1 / MAX_STRETCH)
    )


def sharpness(solvers: np.ndarray, shapes: np.ndarray, correlations: np.ndarray) -> np.ndarray:
    """(N, 2, 2), see OBSERVATION. An edge places itself only across, and a patch that has changed, badly."""
    steps = shapes @ solvers[:, 2::3]
    spread = (steps @ steps.swapaxes(1, 2)) * (_NOISE_MISMATCH + 1 - correlations)[:, None, None]
    usual = np.median(np.sqrt(np.linalg.det(spread))) if len(spread) else 1.0
    return np.linalg.inv(np.linalg.cholesky(_COMMON_SHARE * np.eye(2) + (1 - _COMMON_SHARE) * spread / usual))


@kernel
def align(grey: np.ndarray, templates: np.ndarray, solvers: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """Improve the (N, 2, 3) warps from patch to image in place. Returns correlations; 0 off the image."""
    correlations, seen, step = np.zeros(len(warps)), np.empty(_PIXELS, np.float32), np.empty(6)
    for n in range(len(warps)):
        warp = warps[n]
        for _ in range(12):
            if not _sample(grey, warp, seen):
                correlations[n] = 0.0
                break
            total = square = match = np.float32(0.0)
            for i in range(_PIXELS):
                total, square, match = (
                    total + seen[i],
                    square + seen[i] * seen[i],
                    match + seen[i] * templates[n, i],
                )
            norm = math.sqrt(max(float(square - total * total / _PIXELS), 1e-3))
            correlations[n] = match / norm
            for k in range(6):
                projected = np.float32(0.0)
                for i in range(_PIXELS):
                    projected += solvers[n, k, i] * seen[i]
                step[k] = projected / norm
            for k in range(2):  # composed with the step's inverse, to first order
                a, b = warp[k, 0], warp[k, 1]
                for j in range(3):
                    warp[k, j] -= a * step[j] + b * step[3 + j]
            reshaped = abs(step[0]) + abs(step[1]) + abs(step[3]) + abs(step[4])
            if abs(step[2]) + abs(step[5]) + reshaped * 0.25 * RADIUS < 0.02:
                break
    return correlations


@kernel
def _sample(grey: np.ndarray, warp: np.ndarray, seen: np.ndarray) -> bool:
    for k in range(2):
        reach = RADIUS * (abs(warp[k, 0]) + abs(warp[k, 1])) + 0.01
        if not reach <= warp[k, 2] <= grey.shape[1 - k] - 1 - reach:
            return False
    one = np.uint64(1)
    for j in range(2 * RADIUS + 1):
        x = warp[0, 2] + warp[0, 1] * (j - RADIUS) - warp[0, 0] * RADIUS
        y = warp[1, 2] + warp[1, 1] * (j - RADIUS) - warp[1, 0] * RADIUS
        for i in range(2 * RADIUS + 1):
            column, row = np.uint64(np.int64(x)), np.uint64(np.int64(y))
            right, down = x - np.int64(x), y - np.int64(y)
            upper = (1.0 - right) * grey[row, column] + right * grey[row, column + one]
            lower = (1.0 - right) * grey[row + one, column] + right * grey[row + one, column + one]
            seen[j * (2 * RADIUS + 1) + i] = upper + down * (lower - upper) - 128.0
            x, y = x + warp[0, 0], y + warp[1, 0]
    return True
