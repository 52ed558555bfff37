"""Pyramidal Lucas-Kanade flow that ignores changes of exposure.

OpenCV's assumes constant brightness, and takes the derivatives of whole pyramids on every call. Here a window
is copied into a flat buffer, so that each sum over it is one vectorised loop.
"""

import math

import cv2
import numpy as np

from cairn_core.jit import kernel, lean_kernel

Pyramid = tuple[np.ndarray, ...]

LEVELS = 4
_RADIUS = 5
_ROWS = 2 * _RADIUS + 4  # the window, a border for gradients, and one more for interpolation
_STRIDE = 16  # as much, rounded up to two words of eight pixels
_FIRST, _LENGTH = _STRIDE + 1, _STRIDE * (2 * _RADIUS + 1)  # the window's span in the flat buffer
_BUFFER = _STRIDE * (_ROWS + 1)
_INSIDE = np.array([i % _STRIDE <= 2 * _RADIUS for i in range(_LENGTH)], "f4")
_PIXELS = (2 * _RADIUS + 1) ** 2

_MIN_CORRELATION, _MIN_COARSE_CORRELATION = 0.8, 0.7
_MAX_ROUND_TRIP_PX = 0.5


def make_pyramid(grey: np.ndarray) -> Pyramid:
    levels = [grey]
    while len(levels) < LEVELS:
        levels.append(cv2.pyrDown(levels[-1]))
    return tuple(levels)


@kernel
def follow(before: Pyramid, after: Pyramid, pixels: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """Where (N, 2) pixels went; NaN for those that do not match or do not lead back to their start."""
    found, work = np.empty((len(pixels), 2)), np.zeros((5, _BUFFER), np.float32)
    for n in range(len(pixels)):
        x0, y0 = pixels[n, 0], pixels[n, 1]
        x, y, correlation = _descend(before, after, x0, y0, guesses[n, 0], guesses[n, 1], len(before), work)
        found[n, 0] = found[n, 1] = np.nan
        if correlation > _MIN_CORRELATION:
            back_x, back_y, _ = _descend(after, before, x, y, x0, y0, len(before) // 2, work)
            if math.hypot(back_x - x0, back_y - y0) < _MAX_ROUND_TRIP_PX:
                found[n, 0], found[n, 1] = x, y
    return found


@lean_kernel
def _descend(
    before: Pyramid, after: Pyramid, x0: float, y0: float, x: float, y: float, levels: int, work: np.ndarray
) -> tuple[float, float, float]:
    correlation = 0.0
    for level in range(levels - 1, -1, -1):
        s = 0.5**level
        enough_px = 0.1 if level else 0.02
        u, v, correlation = _align(before[level], after[level], x0 * s, y0 * s, x * s, y * s, enough_px, work)
        if correlation > _MIN_COARSE_CORRELATION:  # a level that sees only blur leaves the guess alone
            x, y = u / s, v / s
    return x, y, correlation


@lean_kernel
def _align(
    before: np.ndarray,
    after: np.ndarray,
    x0: float,
    y0: float,
    x: float,
    y: float,
    enough_px: float,
    work: np.ndarray,
) -> tuple[float, float, float]:
    raw, window, template, by_x, by_y = work[0].view(np.uint8), work[1], work[2], work[3], work[4]
    _sample(before, x0, y0, raw, window)
    zero = np.float32(0.0)
    sum_t = sum_x = sum_y = tt = xx = xy = yy = tx = ty = zero
    for i in range(_LENGTH):
        t = window[_FIRST + i] * _INSIDE[i]
        gx = (window[_FIRST + i + 1] - window[_FIRST + i - 1]) * _INSIDE[i] * np.float32(0.5)
        gy = (window[_FIRST + i + _STRIDE] - window[_FIRST + i - _STRIDE]) * _INSIDE[i] * np.float32(0.5)
        template[i], by_x[i], by_y[i] = t, gx, gy
        sum_t, sum_x, sum_y = sum_t + t, sum_x + gx, sum_y + gy
        tt, xx, xy, yy, tx, ty = (
            tt + t * t,
            xx + gx * gx,
            xy + gx * gy,
            yy + gy * gy,
            tx + t * gx,
            ty + t * gy,
        )
    mean_t, mean_x, mean_y = sum_t / _PIXELS, sum_x / _PIXELS, sum_y / _PIXELS
    spread_t, own_x, own_y = tt - mean_t * sum_t, tx - mean_t * sum_x, ty - mean_t * sum_y
    # The floor keeps a window that sees only an edge from sliding along it.
    floor = 0.01 * (xx + yy) + 1.0
    hxx, hxy, hyy = xx - mean_x * sum_x + floor, xy - mean_x * sum_y, yy - mean_y * sum_y + floor
    determinant, correlation = hxx * hyy - hxy * hxy, 0.0

    for _ in range(10):
        if not (0.0 <= x <= after.shape[1] - 1 and 0.0 <= y <= after.shape[0] - 1):
            return x, y, 0.0
        _sample(after, x, y, raw, window)
        sum_w = ww = wt = wx = wy = zero
        for i in range(_LENGTH):
            w = window[_FIRST + i] * _INSIDE[i]
            sum_w, ww, wt, wx, wy = (
                sum_w + w,
                ww + w * w,
                wt + w * template[i],
                wx + w * by_x[i],
                wy + w * by_y[i],
            )
        spread_w = ww - sum_w * sum_w / _PIXELS
        if min(spread_w, spread_t) < 10.0:
            return x, y, 0.0
        gain = math.sqrt(spread_t / spread_w)
        correlation = float(gain * (wt - mean_t * sum_w) / spread_t)
        bx, by = gain * (wx - mean_x * sum_w) - own_x, gain * (wy - mean_y * sum_w) - own_y
        step_x, step_y = (hyy * bx - hxy * by) / determinant, (hxx * by - hxy * bx) / determinant
        x, y = x - float(step_x), y - float(step_y)
        if step_x**2 + step_y**2 < enough_px**2:
            break
    return x, y, correlation


@lean_kernel
def _sample(image: np.ndarray, x: float, y: float, raw: np.ndarray, window: np.ndarray) -> None:
    """The window round (x, y) with its border, interpolated; the image's edge is repeated."""
    column, row = math.floor(x), math.floor(y)
    left, top = column - _RADIUS - 1, row - _RADIUS - 1
    height, width = image.shape
    words = raw.view(np.uint64)
    for j in range(_ROWS):
        line = image[np.uint64(min(max(top + j, 0), height - 1))]
        if 0 <= left <= width - _STRIDE:
            words[2 * j], words[2 * j + 1] = _word(line, left), _word(line, left + 8)
        else:
            for i in range(_STRIDE):
                raw[j * _STRIDE + i] = line[np.uint64(min(max(left + i, 0), width - 1))]
    right, down = np.float32(x - column), np.float32(y - row)
    for i in range(_LENGTH + 2 * _STRIDE):
        a, b = np.float32(raw[i]), np.float32(raw[i + 1])
        c, d = np.float32(raw[i + _STRIDE]), np.float32(raw[i + _STRIDE + 1])
        upper = a + right * (b - a)
        window[i] = upper + down * (c + right * (d - c) - upper) - np.float32(128.0)


@lean_kernel
def _word(line: np.ndarray, first: int) -> np.uint64:
    """Eight pixels, which the compiler loads at once. It would copy them one by one."""
    word = np.uint64(0)
    for i in range(8):
        word |= np.uint64(line[np.uint64(first + i)]) << np.uint64(8 * i)
    return word
