"""Makes a height field flat where it is flat to within its noise. Lengths are in cells."""

import cv2
import numpy as np
from scipy.ndimage import find_objects

from cairn_core.jit import kernel
from cairn_export.surface.rasters import widened

_SMOOTH_ALONG, _SMOOTH_ACROSS = 8.0, 0.8  # the reach of the smoothing, and the step that stops it
_MAX_SLOPE = 0.12
_MIN_CELLS = 30
_FLAT = 1.2  # how far a cell may lie off its face and still be laid in it
_GROW = 4
_LARGE_CELLS = 150
_RAMP = 6
_BEND = 64  # a face is flat over this length, and beyond it follows the wall's own bends


def flattened(height: np.ndarray) -> np.ndarray:
    """`height` has no NaN."""
    smooth = _smoothed(height)
    slope = cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) / 2
    _, cores, boxes, _ = cv2.connectedComponentsWithStats((slope < _MAX_SLOPE).view(np.uint8), connectivity=4)
    flat, faces, misses = smooth.copy(), np.zeros(cores.shape, np.int32), np.full_like(smooth, _FLAT)
    windows, areas = find_objects(cores), boxes[1:, cv2.CC_STAT_AREA]
    for index in np.argsort(-areas, kind="stable")[: (areas >= _MIN_CELLS).sum()]:
        window = widened(windows[index], _GROW)
        core = cores[window] == index + 1
        if (faces[window][core] > 0).mean() > 0.7:
            continue
        face = _face(smooth[window], core)
        miss = np.abs(smooth[window] - face)
        # A larger face keeps what it has, unless this one fits much better.
        taken = cv2.dilate(core.view(np.uint8), np.ones((2 * _GROW + 1,) * 2, np.uint8)).view(bool)
        taken &= miss < misses[window]
        flat[window][taken] = face[taken]
        faces[window][taken] = index + 1
        misses[window][taken] = miss[taken] - 0.6
    large = np.bincount(faces.ravel()) >= _LARGE_CELLS
    large[0] = False
    return _without_ramps(flat, large[faces])


def _without_ramps(height: np.ndarray, on_face: np.ndarray) -> np.ndarray:
    """What lies between two faces, both across and in height, is a step that stereo has blurred."""
    on_face = cv2.morphologyEx(on_face.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)).view(bool)
    brush = np.ones((2 * _RAMP + 1,) * 2, np.uint8)
    high = cv2.dilate(np.where(on_face, height, np.float32(-1e9)), brush)
    low = cv2.erode(np.where(on_face, height, np.float32(1e9)), brush)
    between = ~on_face & (height > low - 2 * _FLAT) & (height < high + 2 * _FLAT)
    return np.where(between, np.where(height > (low + high) / 2, high, low), height)


def _face(height: np.ndarray, core: np.ndarray) -> np.ndarray:
    """The surface through the core: parallel to the wall if that will do, else a plane, else gently bent."""
    every = 1 + core.size // 40_000
    at = np.flatnonzero(core)[::every]
    (rows, columns), heights = np.divmod(at, core.shape[1]), height[core][::every]
    level = np.median(heights)
    if heights.std() < 0.25 * _FLAT:
        return np.full_like(height, level)
    terms = np.column_stack([rows - rows.mean(), columns - columns.mean(), np.ones(len(at))])
    a, b, c = np.linalg.lstsq(terms, heights, rcond=None)[0]
    ys, xs = np.ogrid[: core.shape[0], : core.shape[1]]
    plane = (a * (ys - rows.mean())).astype(np.float32) + (b * (xs - columns.mean()) + c).astype(np.float32)
    if max(core.shape) < 3 * _BEND or (heights - terms @ (a, b, c)).std() < 0.25 * _FLAT:
        return plane
    small = [max(4 * side // _BEND, 1) for side in core.shape[::-1]]
    sums, weights = (
        cv2.GaussianBlur(cv2.resize(image, small, interpolation=cv2.INTER_AREA), (0, 0), 3)
        for image in ((height - plane) * core, core.astype(np.float32))
    )
    return plane + cv2.resize(sums / (weights + 1e-4), core.shape[::-1], interpolation=cv2.INTER_LINEAR)


def _smoothed(height: np.ndarray) -> np.ndarray:
    """A recursive domain transform (Gastal and Oliveira, 2011), guided by the heights themselves."""
    smooth, guide = height.copy(), height
    for reach in np.repeat([1.0, 0.5], 2) * _SMOOTH_ALONG:
        _smooth_rows(smooth, guide, reach)
        smooth, guide = np.ascontiguousarray(smooth.T), np.ascontiguousarray(guide.T)
    return smooth


@kernel
def _smooth_rows(smooth: np.ndarray, guide: np.ndarray, reach: float) -> None:
    keeps = np.zeros(smooth.shape[1], np.float32)
    for row in range(smooth.shape[0]):
        line = smooth[row]
        for column in range(1, len(line)):
            apart = 1 + _SMOOTH_ALONG / _SMOOTH_ACROSS * abs(guide[row, column] - guide[row, column - 1])
            keeps[column] = max(1 - apart / reach, 0.0)
            line[column] += keeps[column] * (line[column - 1] - line[column])
        for column in range(len(line) - 2, -1, -1):
            line[column] += keeps[column + 1] * (line[column + 1] - line[column])
