"""Grows a chessboard's lattice outwards from one corner, so that it follows any lens. Places are x + iy."""

import numpy as np

from cairn_bringup.calibrating.board import COLUMNS
from cairn_bringup.calibrating.saddles import MOST_RADIUS_PX, centre_of_symmetry, grey_at
from cairn_core.jit import kernel

LEAST_CORNERS = 20
_SIDE = 2 * COLUMNS + 1
_LEAST_CONTRAST = 4.0  # grey levels either side of the mean
_LEAST_SIDE_PX = 4.0


@kernel
def grow_lattice(image: np.ndarray, saddles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A grid of corners, NaN where there is none. Then for the square after each corner, or 0 if it is not
    whole: its colour, 1 for white and -1 for black; and its middle's, as a multiple of that.
    """
    places = np.empty((_SIDE, _SIDE), np.complex128)
    levels, contrasts = np.zeros((_SIDE, _SIDE)), np.zeros((_SIDE, _SIDE))
    colours, middles = np.zeros((_SIDE, _SIDE), np.float32), np.zeros((_SIDE, _SIDE), np.float32)
    for seed in range(len(saddles)):
        u = _neighbour(saddles, seed, 0j)
        v = _neighbour(saddles, seed, u) if u else 0j
        if v == 0:
            continue
        start = complex(saddles[seed, 0], saddles[seed, 1])
        if (
            _spread(image, start, u, v if (v / u).imag > 0 else -v, places, levels, contrasts)
            >= LEAST_CORNERS
        ):
            _read_squares(image, places, levels, contrasts, colours, middles)
            break
    return places, colours, middles


@kernel
def _neighbour(saddles: np.ndarray, seed: int, not_along: complex) -> complex:
    """The way to the nearest saddle of the other colour that has a like one opposite it, or 0."""
    ways = np.zeros(len(saddles), np.complex128)
    for other in range(len(saddles)):
        reversed_ = saddles[other, 3] * saddles[seed, 3] + saddles[other, 4] * saddles[seed, 4] < 0
        if reversed_ and saddles[other, 2] > 0.25 * saddles[seed, 2]:
            ways[other] = complex(saddles[other, 0] - saddles[seed, 0], saddles[other, 1] - saddles[seed, 1])
    best, shortest = 0j, np.inf
    for way in ways:
        length = abs(way)
        if (
            _LEAST_SIDE_PX < length < shortest
            and abs((not_along / way).imag) >= 0.5 * abs(not_along) / length
        ):
            for back in ways:
                if (way + back).real ** 2 + (way + back).imag ** 2 < (0.25 * length) ** 2:
                    best, shortest = (way - back) / 2, length
    return best


@kernel
def _spread(
    image: np.ndarray,
    start: complex,
    u: complex,
    v: complex,
    places: np.ndarray,
    levels: np.ndarray,
    contrasts: np.ndarray,
) -> int:
    """Fills the three grids, and returns how many corners they hold."""
    patch = np.empty((2 * MOST_RADIUS_PX + 3, 2 * MOST_RADIUS_PX + 3), np.float32)
    places[:], contrasts[:] = np.nan, 0.0
    # What to try: a row and a column, where it is expected, the sides of a square there, and its contrast.
    queue, tried, count = [(COLUMNS, COLUMNS, start, u, v, 0.0)], 0, 0
    while tried < len(queue):
        row, column, guess, u, v, expected = queue[tried]
        tried += 1
        if contrasts[row, column] or not (0 < row < _SIDE - 1 and 0 < column < _SIDE - 1):
            continue
        place = centre_of_symmetry(image, guess, u, v, patch)
        if np.isnan(place.real):
            continue
        level, contrast = _quadrants(image, place, u, v)
        if abs(contrast) < _LEAST_CONTRAST or contrast * expected < 0.4 * expected**2:
            continue
        places[row, column], levels[row, column], contrasts[row, column] = place, level, contrast
        count += 1
        for way in (-1, 1):
            if contrasts[row, column + way]:
                u = way * (places[row, column + way] - place)
            if contrasts[row + way, column]:
                v = way * (places[row + way, column] - place)
        if min(abs(u), abs(v)) > _LEAST_SIDE_PX:
            for down, right in ((0, 1), (1, 0), (0, -1), (-1, 0)):
                queue.append((row + down, column + right, place + right * u + down * v, u, v, -contrast))
    return count


@kernel
def _quadrants(image: np.ndarray, place: complex, u: complex, v: complex) -> tuple[float, float]:
    """The mean of the four squares at a corner, and how much lighter the one along `u + v` is."""
    own = grey_at(image, place + 0.2 * (u + v)) + grey_at(image, place - 0.2 * (u + v))
    other = grey_at(image, place + 0.2 * (u - v)) + grey_at(image, place - 0.2 * (u - v))
    return (own + other) / 4, (own - other) / 4


@kernel
def _read_squares(
    image: np.ndarray,
    places: np.ndarray,
    levels: np.ndarray,
    contrasts: np.ndarray,
    colours: np.ndarray,
    middles: np.ndarray,
) -> None:
    for row in range(_SIDE - 1):
        for column in range(_SIDE - 1):
            middle, level, contrast = 0j, 0.0, 0.0
            for down, right in ((0, 0), (0, 1), (1, 0), (1, 1)):
                middle += places[row + down, column + right] / 4
                level += levels[row + down, column + right] / 4
                contrast += (-1) ** (down + right) * contrasts[row + down, column + right] / 4
            if not np.isnan(middle.real):
                colours[row, column] = np.sign(contrast)
                middles[row, column] = (grey_at(image, middle) - level) / contrast
