"""Finding a corner's first picture again under an affine warp, so that its track does not creep.

Inverse compositional alignment (Baker and Matthews 2004), blind to gain and offset.
"""

import math

import numpy as np

from cairn_core.bilinear import blend
from cairn_core.jit import kernel, lean_kernel
from cairn_tracking.short import median

RADIUS = 8
SIDE = 2 * RADIUS + 3  # with a border for gradients
MARGIN_PX = RADIUS + 2
MAX_STRETCH = 1.7

_MIN_CORRELATION = 0.8
_MAX_SHIFT_PX = 2.0
_NOISE_MISMATCH = 0.01  # what a patch's correlation loses to the image's noise alone
_COMMON_SHARE = 0.3  # of a usual corner's variance, which no patch is sharp enough to escape
_PIXELS = (2 * RADIUS + 1) ** 2
_V, _U = np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1].reshape(2, -1).astype(np.float32)
_LEVERS = np.array([_U, _V, np.ones_like(_U)]) / 2  # the slopes span two pixels
_FLAT = np.full(_PIXELS, _PIXELS**-0.5, np.float32)
# A bare corner looks the same at any size: damp the shape, so that it moves only where it shows.
_DAMPING = np.diag([0.3, 0.3, 1e-4, 0.3, 0.3, 1e-4]).astype(np.float32)


def fit_inside(grey: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    return np.all((pixels >= MARGIN_PX) & (pixels < np.subtract(grey.shape[::-1], MARGIN_PX)), axis=1)


def cut(grey: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """(N, SIDE, SIDE) patches round whole pixels that lie MARGIN_PX inside the image."""
    corners = np.rint(pixels).astype(int) - SIDE // 2
    return np.lib.stride_tricks.sliding_window_view(grey, (SIDE, SIDE))[corners[:, 1], corners[:, 0]]


def prepare(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each patch with zero mean and unit norm, and the (6, pixels) matrix that turns an error into a step."""
    templates, jacobians, hessians = _differentiate(np.ascontiguousarray(patches, np.float32))
    return templates, np.linalg.inv(hessians + _DAMPING) @ jacobians


@kernel
def _differentiate(patches: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The templates; their Jacobians for the warp, less what gain and offset explain; and those squared."""
    templates, by_axis = np.empty((len(patches), _PIXELS), np.float32), np.empty((2, _PIXELS), np.float32)
    jacobians = np.empty((len(patches), 6, _PIXELS), np.float32)
    hessians = np.empty((len(patches), 6, 6), np.float32)
    for n in range(len(patches)):
        template, jacobian = templates[n], jacobians[n]
        for y in range(SIDE - 2):
            for x in range(SIDE - 2):
                i = y * (SIDE - 2) + x
                template[i] = patches[n, y + 1, x + 1]
                by_axis[0, i] = patches[n, y + 1, x + 2] - patches[n, y + 1, x]
                by_axis[1, i] = patches[n, y + 2, x + 1] - patches[n, y, x + 1]
        _take_out(template, _FLAT)
        shrink = np.float32(1 / (math.sqrt(_dot(template, template)) + 1e-3))
        for i in range(_PIXELS):
            template[i] *= shrink
        for k in range(6):
            lever = _LEVERS[k % 3]
            for i in range(_PIXELS):
                jacobian[k, i] = by_axis[k // 3, i] * lever[i] * shrink
            _take_out(jacobian[k], _FLAT)
            _take_out(jacobian[k], template)
            for j in range(k + 1):
                hessians[n, j, k] = hessians[n, k, j] = _dot(jacobian[j], jacobian[k])
    return templates, jacobians, hessians


@lean_kernel
def _dot(a: np.ndarray, b: np.ndarray) -> np.float32:
    total = np.float32(0.0)
    for i in range(_PIXELS):
        total += a[i] * b[i]
    return total


@lean_kernel
def _take_out(values: np.ndarray, unit: np.ndarray) -> None:
    """Their part along that unit vector."""
    share = _dot(values, unit)
    for i in range(_PIXELS):
        values[i] -= share * unit[i]


def settle(
    grey: np.ndarray, templates: np.ndarray, solvers: np.ndarray, slots: np.ndarray, warps: np.ndarray
) -> np.ndarray:
    """Align the warps in place. Returns correlations; 0 unless they match, near where they began."""
    began = warps[:, :, 2].copy()
    correlations = align(grey, templates, solvers, slots, warps)
    good = (correlations > _MIN_CORRELATION) & (np.hypot(*(warps[:, :, 2] - began).T) < _MAX_SHIFT_PX)
    stretch = np.linalg.norm(warps[:, :, :2], axis=1)
    return correlations * (
        good & (stretch.max(axis=1) < MAX_STRETCH) & (stretch.min(axis=1) > 1 / MAX_STRETCH)
    )


def spreads_of(solvers: np.ndarray) -> np.ndarray:
    """(N, 2, 2): the covariance of each patch's place, for a unit of noise."""
    return np.einsum("nik,njk->nij", solvers[:, 2::3], solvers[:, 2::3])


def sharpness(spreads: np.ndarray, shapes: np.ndarray, correlations: np.ndarray) -> np.ndarray:
    """(N, 2, 2), see OBSERVATION. An edge places itself only across, and a patch that has changed, badly."""
    spread = shapes @ spreads @ shapes.swapaxes(1, 2) * (_NOISE_MISMATCH + 1 - correlations)[:, None, None]
    usual = median(np.sqrt(np.linalg.det(spread))) if len(spread) else 1.0
    return np.linalg.inv(np.linalg.cholesky(_COMMON_SHARE * np.eye(2) + (1 - _COMMON_SHARE) * spread / usual))


@kernel
def align(
    grey: np.ndarray, templates: np.ndarray, solvers: np.ndarray, slots: np.ndarray, warps: np.ndarray
) -> np.ndarray:
    """Improve the (N, 2, 3) warps from those slots' patches to the image. Returns correlations; 0 off it."""
    correlations, seen, step = np.zeros(len(warps)), np.empty(_PIXELS, np.float32), np.empty(6)
    words, shares = np.empty(_PIXELS, np.uint32), np.empty((2, _PIXELS), np.float32)
    for n in range(len(warps)):
        warp, template, solver = warps[n], templates[slots[n]], solvers[slots[n]]
        for _ in range(12):
            if not _sample(grey, warp, words, shares, seen):
                correlations[n] = 0.0
                break
            norm = math.sqrt(max(float(_dot(seen, seen) - _dot(seen, _FLAT) ** 2), 1e-3))
            correlations[n] = _dot(seen, template) / norm
            for k in range(6):
                step[k] = _dot(seen, solver[k]) / norm
            for k in range(2):  # composed with the step's inverse, to first order
                a, b = warp[k, 0], warp[k, 1]
                for j in range(3):
                    warp[k, j] -= a * step[j] + b * step[3 + j]
            reshaped = abs(step[0]) + abs(step[1]) + abs(step[3]) + abs(step[4])
            if abs(step[2]) + abs(step[5]) + reshaped * 0.25 * RADIUS < 0.02:
                break
    return correlations


@lean_kernel
def _sample(
    grey: np.ndarray, warp: np.ndarray, words: np.ndarray, shares: np.ndarray, seen: np.ndarray
) -> bool:
    for k in range(2):
        if not _reach(warp, k) <= warp[k, 2] <= grey.shape[1 - k] - 1 - _reach(warp, k):
            return False
    # From the patch's own corner, so that float32 is exact enough. Only the middle loop does not vectorise.
    left, top = int(warp[0, 2] - _reach(warp, 0)), int(warp[1, 2] - _reach(warp, 1))
    a, b, c = np.float32(warp[0, 0]), np.float32(warp[0, 1]), np.float32(warp[0, 2] - left)
    d, e, f = np.float32(warp[1, 0]), np.float32(warp[1, 1]), np.float32(warp[1, 2] - top)
    width, flat, right, down = grey.shape[1], grey.reshape(-1), shares[0], shares[1]
    for i in range(_PIXELS):
        x, y = a * _U[i] + b * _V[i] + c, d * _U[i] + e * _V[i] + f
        words[i] = np.int32(np.int32(y) * np.int32(width)) + np.int32(x)
        right[i], down[i] = x - np.float32(np.int32(x)), y - np.float32(np.int32(y))
    upper, lower = flat[top * width + left :], flat[(top + 1) * width + left :]
    for i in range(_PIXELS):
        at, beside = np.uint64(words[i]), np.uint64(words[i]) + np.uint64(1)
        words[i] = (upper[at] | upper[beside] << 8) | (lower[at] | lower[beside] << 8) << 16
    for i in range(_PIXELS):
        seen[i] = blend(words[i], right[i], down[i]) - np.float32(128.0)
    return True


@lean_kernel
def _reach(warp: np.ndarray, axis: int) -> float:
    return RADIUS * (abs(warp[axis, 0]) + abs(warp[axis, 1])) + 0.01
