"""Why a cell of a wall is empty: nobody looked, or it is glass, sky or ground."""

from enum import IntEnum

import cv2
import numpy as np

from cairn_core.coverage.cells import Cells

# Shares of the viewing distance.
MARGIN = 0.15  # shown round the wall
_RIM = 0.05  # by which the map always falls short of what was looked at
_DOUBT = 0.15  # and by which it may: a narrower band of nothing is no proof that the wall has ended
_SHADOW = 0.2  # how far round it a porch may hide the wall

_WINDOW_M = 3.0  # a hole that was looked at is glass, unless it is larger than this both ways


class State(IntEnum):
    OUTSIDE = 0  # sky, ground, or beside the wall
    GOOD = 1
    WEAK = 2  # inferred, uncertain or coarse; or a large part that was looked at and gave no depth
    UNSEEN = 3
    GLASS = 4  # a hole that flying again would not fill
    BEYOND = 5  # past an edge of the map that may not be the wall's


def classify(
    cells: Cells,
    within: np.ndarray,
    looked: np.ndarray,
    ground: np.ndarray,
    jutting: np.ndarray,
    cell_m: float,
    distance_m: float,
) -> np.ndarray:
    """`within` and `looked` are masks. `ground` and `jutting` are the columns and rows of such surfels."""
    window = round(_WINDOW_M / cell_m)
    rim, doubt, shadow = (round(share * distance_m / cell_m) for share in (_RIM, _DOUBT, _SHADOW))
    buried, porches = _buried(ground, within.shape), np.zeros(within.shape, bool)
    porches[jutting[:, 1], jutting[:, 0]] = True
    # Chinks are no holes, and nor are the tops of ledges, which a view from the front sees edge-on.
    empty = _opened(~cells.filled, 3, 3)
    hollow = empty & ~buried
    doubtful = _spread(hollow & ~looked, hollow, doubt)
    missed = doubtful & ~_spread(hollow & ~doubtful, hollow & looked, doubt - rim)
    missed = _spread(missed, hollow & _spread(porches, within, shadow), shadow)
    bare = empty & ~missed
    skyward = bare & ~np.logical_or.accumulate(~empty, axis=0)
    # Above a roof line that was seen the wall does not go on, though no camera may have looked there.
    sky = skyward | np.logical_or.accumulate(_opened(skyward, 1, window)[::-1], axis=0)[::-1]
    outside = empty & (sky | buried) | ~within & (bare | buried)
    onward = _spread(missed & within | ~empty, missed & ~within, round(1.5 * MARGIN * distance_m / cell_m))

    states = np.where(cells.weak, State.WEAK, State.GOOD).astype(np.uint8)
    states[bare] = State.GLASS
    states[_opened(bare & ~outside, window, window)] = State.WEAK
    states[missed] = np.select([within, onward], [State.UNSEEN, State.BEYOND], State.OUTSIDE)[missed]
    states[outside] = State.OUTSIDE
    return states


def _buried(ground: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The cells below the ground, from the columns and rows of what faces up before the wall."""
    columns, rows = ground[ground[:, 1] > shape[0] / 2].T
    if len(np.unique(columns)) < shape[1] / 8:
        return np.zeros(shape, bool)
    # Lowest of all, so neither a balcony nor a porch's roof. It may slope.
    parts = [part for third in range(3) if (part := columns * 3 // shape[1] == third).sum() > 10]
    knots = np.array(
        [(columns[part].mean(), np.quantile(rows[part], 0.7)) for part in parts or [columns >= 0]]
    )
    return np.arange(shape[0])[:, None] >= np.interp(np.arange(shape[1]), *knots.T)


def _opened(mask: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """What a rectangle of that size can reach without leaving the mask."""
    brush = np.ones((rows | 1, columns | 1), np.uint8)
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, brush).view(bool)


def _spread(seeds: np.ndarray, through: np.ndarray, steps: int) -> np.ndarray:
    for _ in range(steps):
        seeds = seeds | cv2.dilate(seeds.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool) & through
    return seeds
