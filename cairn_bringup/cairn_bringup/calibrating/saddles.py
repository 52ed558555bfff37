"""A chessboard's corners, one at a time. Each is a centre of symmetry, whatever the slant and the blur."""

import math

import numpy as np

from cairn_core.jit import kernel

MOST_RADIUS_PX = 14
_LEAST_RADIUS_PX = 3
_REACH = 0.42  # of a square; the dots begin at 0.5
_LEAST_CURVATURE = 8.0  # grey levels
_LOPSIDED = 0.12  # the share of a window's variance that may lack symmetry
_SETTLED_PX = 0.02


@kernel
def find_saddles(image: np.ndarray) -> np.ndarray:
    """(N, 5): x, y, strength, and a vector that is reversed at a neighbouring corner."""
    height, width = image.shape
    strength = np.zeros((height, width), np.float32)
    for y in range(4, height - 4):
        for x in range(4, width - 4):
            xx, yy, xy = _curvature(image, x, y)
            strength[y, x] = xy * xy - xx * yy
    found, count = np.empty((height * width // 64, 5)), 0
    for y in range(4, height - 4):
        for x in range(4, width - 4):
            peak = strength[y, x]
            if peak > _LEAST_CURVATURE**2 and count < len(found) and _is_saddle(image, strength, x, y):
                xx, yy, xy = _curvature(image, x, y)
                found[count, 0], found[count, 1], found[count, 2] = x, y, peak
                found[count, 3], found[count, 4] = xx - yy, 2 * xy
                count += 1
    return found[:count]


@kernel
def _curvature(image: np.ndarray, x: int, y: int) -> tuple[float, float, float]:
    left, right, up, down = np.uint64(x - 2), np.uint64(x + 2), np.uint64(y - 2), np.uint64(y + 2)
    column, row = np.uint64(x), np.uint64(y)
    twice = image[row, column] + image[row, column]
    xy = image[down, right] + image[up, left] - image[down, left] - image[up, right]
    xx, yy = image[row, right] + image[row, left] - twice, image[down, column] + image[up, column] - twice
    return xx, yy, np.float32(0.25) * xy


@kernel
def _is_saddle(image: np.ndarray, strength: np.ndarray, x: int, y: int) -> bool:
    for row in range(y - 2, y + 3):
        for column in range(x - 2, x + 3):
            if strength[row, column] > strength[y, x]:
                return False
    opposite, across = 0.0, 0.0
    for dx, dy in ((3, 0), (3, 1), (2, 2), (1, 3)):
        a, b = image[y + dy, x + dx], image[y - dy, x - dx]
        c, d = image[y + dx, x - dy], image[y - dx, x + dy]
        opposite += abs(a - b) + abs(c - d)
        across += abs(a + b - c - d)
    return opposite < 0.8 * across


@kernel
def grey_at(image: np.ndarray, place: complex) -> float:
    x = min(max(place.real, 0.0), image.shape[1] - 1.001)
    y = min(max(place.imag, 0.0), image.shape[0] - 1.001)
    column, row = int(x), int(y)
    upper = image[row, column] + (x - column) * (image[row, column + 1] - image[row, column])
    lower = image[row + 1, column] + (x - column) * (image[row + 1, column + 1] - image[row + 1, column])
    return upper + (y - row) * (lower - upper)


@kernel
def centre_of_symmetry(
    image: np.ndarray, guess: complex, u: complex, v: complex, patch: np.ndarray
) -> complex:
    """NaN if there is none. Places are x + iy; `u` and `v` are the sides of a square. `patch` is scratch."""
    wanted_px = _REACH * max(math.hypot(u.real, v.real), math.hypot(u.imag, v.imag))
    place = guess
    for _ in range(8):
        room_px = min(
            place.real, place.imag, image.shape[1] - 1 - place.real, image.shape[0] - 1 - place.imag
        )
        if not room_px > _LEAST_RADIUS_PX + 1:
            break
        radius = min(max(int(wanted_px), _LEAST_RADIUS_PX), MOST_RADIUS_PX, int(room_px - 1.001))
        _cut(image, place, radius + 1, patch)
        reach = _REACH * min((radius + 1) / wanted_px, 1.0)
        step, lopsided = _step(patch, radius, reach * u, reach * v)
        place += step
        if not abs(place - guess) < 0.35 * min(abs(u), abs(v)):
            break
        if abs(step) < _SETTLED_PX:
            return place if lopsided < _LOPSIDED else complex(np.nan)
    return complex(np.nan)


@kernel
def _cut(image: np.ndarray, centre: complex, radius: int, patch: np.ndarray) -> None:
    left, top = int(centre.real) - radius, int(centre.imag) - radius
    fx, fy = np.float32(centre.real % 1), np.float32(centre.imag % 1)
    for row in range(2 * radius + 1):
        above, below, out = image[top + row, left:], image[top + row + 1, left:], patch[row]
        for i in range(2 * radius + 1):
            upper, lower = (
                above[i] + fx * (above[i + 1] - above[i]),
                below[i] + fx * (below[i + 1] - below[i]),
            )
            out[i] = upper + fy * (lower - upper)


@kernel
def _step(patch: np.ndarray, radius: int, u: complex, v: complex) -> tuple[complex, float]:
    """Of Gauss-Newton on the differences of opposite pixels, within the ellipse that `u` and `v` span."""
    area, mid = u.real * v.imag - u.imag * v.real, radius + 1
    xx = xy = yy = bx = by = odd = total = sums = squares = 0.0
    for dy in range(radius + 1):
        for dx in range(-radius if dy else 1, radius + 1):
            weight = 1 - ((dx * v.imag - dy * v.real) ** 2 + (dy * u.real - dx * u.imag) ** 2) / area**2
            if weight <= 0:
                continue
            x, y, far_x, far_y = mid + dx, mid + dy, mid - dx, mid - dy
            gap, both = patch[y, x] - patch[far_y, far_x], patch[y, x] + patch[far_y, far_x]
            gx = patch[y, x + 1] - patch[y, x - 1] - patch[far_y, far_x + 1] + patch[far_y, far_x - 1]
            gy = patch[y + 1, x] - patch[y - 1, x] - patch[far_y + 1, far_x] + patch[far_y - 1, far_x]
            xx, xy, yy = xx + weight * gx * gx, xy + weight * gx * gy, yy + weight * gy * gy
            bx, by, odd = bx + weight * gx * gap, by + weight * gy * gap, odd + weight * gap * gap
            total, sums, squares = total + weight, sums + weight * both, squares + weight * both * both
    scale = 2 / (xx * yy - xy * xy)
    return complex(scale * (xy * by - yy * bx), scale * (xy * bx - xx * by)), odd / (
        squares - sums**2 / total
    )
