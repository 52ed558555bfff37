"""Plain wall, and the windows and doors that lie behind it. Lengths are in cells; NaN is unseen."""

import cv2
import numpy as np
from scipy.ndimage import find_objects

from cairn_export.surface.rasters import enclosed, nearest, widened

STEP = 2.0  # of height, that parts two faces
MIN_CELLS = 120  # of a shape

_WALL_M2, _WALL_WIDTH_M = 3.0, 1.2  # a face so large, and no mere strip, may be the wall itself
_LARGEST_DOOR_M2 = 40.0
_CRUMB = 13  # what intrudes into an opening by less than this is an error of stereo
_ARCH_RADII = np.geomspace(1, 5, 40)  # in half widths
_HEAD = ((0.0, 0.2), (0.35, 0.65), (0.8, 1.0))  # stretches of its width


def above_wall(height: np.ndarray, cell_m: float) -> np.ndarray:
    """Over the plain wall there: a storey or a wing that steps back has its own level. 0 where unseen."""
    faces = _faces(height)
    areas, boxes, level = np.bincount(faces.ravel()), find_objects(faces), np.zeros_like(height)
    walls = []
    for number in np.flatnonzero(areas[1:] * cell_m**2 > _WALL_M2) + 1:
        box = boxes[number - 1]
        face = faces[box] == number
        width = int(_WALL_WIDTH_M / cell_m / 2) | 1
        if cv2.erode(face.view(np.uint8), np.ones((width, width), np.uint8), borderValue=0).any() and (
            areas[number] * cell_m**2 > _LARGEST_DOOR_M2 or _is_wall(height, box, face, cell_m)
        ):
            walls.append((box, face, _eased(nearest(np.where(face, height[box], np.float32(np.nan))))))
    for box, _, own in sorted(walls, key=lambda wall: -wall[1].size):
        level[box] = own
    for box, face, own in walls:
        level[box][face] = own[face]
    above = np.nan_to_num(height - level)
    # A flat face is judged whole, so that no threshold cuts across it.
    means, squares = (
        np.bincount(faces.ravel(), part.ravel()) / np.maximum(areas, 1) for part in (above, above**2)
    )
    return np.where((squares - means**2 < 1)[faces], means.astype(np.float32)[faces], above)


def _eased(height: np.ndarray) -> np.ndarray:
    """With its bends, but without the low bands that have run into it."""
    return cv2.resize(cv2.medianBlur(height[::20, ::20].copy(), 5), height.shape[::-1])


def _faces(height: np.ndarray) -> np.ndarray:
    """Numbers the stretches of surface that no step parts; 0 is unseen."""
    links = np.zeros((2 * len(height) - 1, 2 * height.shape[1] - 1), np.uint8)
    links[::2, ::2] = np.isfinite(height)
    links[1::2, ::2], links[::2, 1::2] = (np.abs(np.diff(height, axis=axis)) < STEP / 6 for axis in (0, 1))
    return cv2.connectedComponents(links, connectivity=4)[1][::2, ::2].copy()


def _is_wall(height: np.ndarray, box: tuple[slice, slice], face: np.ndarray, cell_m: float) -> bool:
    """A door has something nearer beside and above it, and a balcony's front has wall behind it."""
    level, (rows, columns), reach = np.median(height[box][face]), box, int(0.6 / cell_m)
    windows = enclosed(face) & (height[box] < level - 4 * STEP)
    if abs(level) < 4 * STEP or windows.sum() > 10 * MIN_CELLS:
        return True
    sides = (
        height[rows, max(columns.start - reach, 0) : columns.start],
        height[rows, columns.stop : columns.stop + reach],
        height[rows.stop : rows.stop + reach, columns],
    )
    door = all((side > level + 2 * STEP).sum() > 0.6 * side.size for side in sides)
    balcony = all((side < level - 2 * STEP).sum() > 0.6 * side.size for side in sides)
    return not door and not balcony


def square_openings(height: np.ndarray, cell_m: float) -> None:
    """An opening that is a rectangle but for crumbs becomes one."""
    above = above_wall(height, cell_m)
    openings = cv2.connectedComponents((above < -2 * STEP).view(np.uint8), connectivity=4)[1]
    for number, box in enumerate(find_objects(openings), 1):
        window = widened(box, 2)
        opening, heights = openings[window] == number, height[window]
        if opening.sum() < 5 * MIN_CELLS:
            continue
        deep = opening & (above[window] < 0.6 * np.median(above[window][opening]))
        if (sides := rectangle(enclosed(deep))) is not None:
            inside = np.zeros_like(deep)
            inside[sides] = True
            intruding = (inside & ~deep).view(np.uint8)
            _, pieces, boxes, _ = cv2.connectedComponentsWithStats(intruding)
            small = (boxes[:, cv2.CC_STAT_AREA] < 3 * MIN_CELLS)[pieces] | ~enclosed(deep)
            crumbs = intruding.view(bool) & small & (above[window] < 12 * STEP)
            heights[crumbs] = np.median(heights[deep])
            heights[opening & ~inside] = nearest(np.where(opening | inside, np.nan, heights))[
                opening & ~inside
            ]


def rectangle(piece: np.ndarray) -> tuple[slice, slice] | None:
    """The rows and columns of the rectangle that a mask nearly is, if there is one."""
    rows, columns = (np.flatnonzero(sums > sums.max() / 2) for sums in (piece.sum(1), piece.sum(0)))
    sides, box = (slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)), np.zeros_like(piece)
    box[sides] = True
    unlike = (box != piece).view(np.uint8)
    if unlike.sum() > 0.15 * box.sum() or cv2.erode(unlike, np.ones((_CRUMB, _CRUMB)), borderValue=0).any():
        return None
    # Even a flat arch is lower at both ends than in the middle.
    drops = piece[::-1, sides[1]].argmax(0)
    left, middle, right = (np.median(drops[int(a * len(drops)) : int(b * len(drops)) + 1]) for a, b in _HEAD)
    return None if min(left, right) > middle + 2.5 else sides


def arch(piece: np.ndarray) -> np.ndarray | None:
    """The (N, 2) outline of the round-headed opening that a mask nearly is, if there is one."""
    widths = piece.sum(1)
    body = np.flatnonzero(widths > 0.8 * np.quantile(widths[widths > 0], 0.75))
    left, right = np.median(piece[body].argmax(1)), piece.shape[1] - np.median(piece[body, ::-1].argmax(1))
    x = np.arange(int(left), int(right))
    tops, half = len(piece) - piece[::-1, x].argmax(0), (right - left) / 2
    across = (x + 0.5 - left - half) / half

    def head(across: np.ndarray, radius: np.ndarray) -> np.ndarray:
        return half * np.sqrt(radius**2 - across**2)

    centres = tops - head(across, _ARCH_RADII[:, None])
    radius = _ARCH_RADII[np.abs(centres - np.median(centres, axis=1, keepdims=True)).sum(1).argmin()]
    centre = np.median(tops - head(across, radius))
    model, rows = np.zeros_like(piece), np.arange(len(piece))[:, None]
    model[:, x] = (rows >= body[0]) & (rows < centre + head(across, radius))
    head_miss = np.abs(tops - centre - head(across, radius)).mean()
    if (model != piece).sum() > 0.15 * piece.sum() or head_miss > 0.6 * np.abs(tops - np.median(tops)).mean():
        return None
    across = radius * np.sin(np.linspace(1, -1, 25) * np.arcsin(1 / radius)).clip(-1, 1)
    curve = np.column_stack([left + half * (1 + across), centre + head(across, radius)])
    return np.vstack([[(left, body[0]), (right, body[0])], curve]) - 0.5
