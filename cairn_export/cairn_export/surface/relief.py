"""A wall as a height field with straight steps and flat faces, and what stands behind its columns."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import find_objects

from cairn_core.geometry import invert, make_pose, transform_points
from cairn_core.surfels import moved, select
from cairn_export.site import Site, SiteWall, remoteness_m
from cairn_export.source import Source
from cairn_export.surface.edges import placed
from cairn_export.surface.flattening import flattened
from cairn_export.surface.holes import fill_holes
from cairn_export.surface.openings import square_openings
from cairn_export.surface.rasters import nearest, widened
from cairn_export.surface.records import INFERRED, MEASURED, UNSEEN
from cairn_export.surface.splatting import splat
from cairn_export.surface.straightening import combed, extruded, straightened

STANDS_OFF_M = 0.35  # a step no deeper is solid. A deeper one may be a column, with air behind it

_CELL_RADII = 0.55
_MAX_CELLS = 4e6
_MARGIN = 8  # cells round the rectangle, so that the outline is a step like any other
_MIN_ISLAND = 600  # cells
_PANE_M = 1.0  # from its rim: a wider hole is left open


@dataclass(frozen=True)
class Relief:
    """Images of the wall's rectangle and a margin. Rows run upwards; heights are z in the wall's frame."""

    cell_m: float
    front_m: np.ndarray  # float32; NaN where unseen
    behind_m: np.ndarray  # of the wall behind whatever stands off it; NaN elsewhere
    state: np.ndarray  # uint8: UNSEEN, INFERRED or MEASURED
    points_m: np.ndarray  # (N, 3) its surfels, less those at a corner, where the next wall closes it

    def metres(self, cells: np.ndarray) -> np.ndarray:
        """x of a column, or y of a row."""
        return (cells - _MARGIN + 0.5) * self.cell_m

    def cells(self, lengths_m: np.ndarray) -> np.ndarray:
        """The column that holds an x, or the row that holds a y."""
        return np.floor(lengths_m / self.cell_m).astype(int) + _MARGIN


def make_relief(source: Source, site: Site, wall: SiteWall) -> Relief:
    wall_from_facade, beyond_m = (
        invert(wall.facade_from_wall),
        _beyond_m(site, wall, site.surfels["position_m"]),
    )
    # They run a little past each corner, where `_mitre` cuts.
    surfels = moved(wall_from_facade, select(site.surfels, beyond_m < 0.03 * wall.distance_m))
    area_m2 = wall.width_m * wall.height_m
    cell_m = max(_CELL_RADII * float(np.median(surfels["radius_m"])), (area_m2 / _MAX_CELLS) ** 0.5)
    inside = np.pad(np.ones((int(wall.height_m / cell_m), int(wall.width_m / cell_m)), bool), _MARGIN)
    surfels["position_m"][:, :2] += _MARGIN * cell_m
    points, gap = surfels["position_m"] / np.float32(cell_m), STANDS_OFF_M / cell_m
    wall_from_cells = make_pose(cell_m * np.eye(3), cell_m * (0.5 - _MARGIN) * np.array([1, 1, 0]))
    map_from_cells = invert(site.facade_from_map) @ wall.facade_from_wall @ wall_from_cells

    front, back, guessed = splat(surfels, cell_m, inside.shape, gap)
    front[~inside] = np.nan
    guessed |= fill_holes(front, points, _PANE_M / cell_m)
    void = np.nanmin(front, initial=0) - 100  # stands for the unseen, in the steps that take no NaN
    front = _tidied(np.nan_to_num(front, nan=void), gap)
    front[front < void + 50] = np.nan
    square_openings(front, cell_m)
    points -= np.array([0.5, 0.5, 0], np.float32)
    front = _without_slivers(
        placed(np.nan_to_num(front, nan=void), points, source, map_from_cells, wall.distance_m)
    )
    front[(front < void + 50) | ~inside] = np.nan
    _drop_islands(front)

    own_m = transform_points(wall_from_facade, site.surfels["position_m"][beyond_m < -2 * cell_m])
    state = np.where(guessed, np.uint8(INFERRED), np.uint8(MEASURED))
    relief = Relief(
        cell_m, front * np.float32(cell_m), _behind(front, back, gap) * np.float32(cell_m), state, own_m
    )
    _mitre(relief, site, wall)
    state[np.isnan(relief.front_m)] = UNSEEN
    return relief


def _tidied(height: np.ndarray, gap: float) -> np.ndarray:
    height = extruded(straightened(combed(cv2.medianBlur(height, 5)), 1), gap)
    return straightened(flattened(height), 2)


def _without_slivers(height: np.ndarray) -> np.ndarray:
    """A wire would trail a sheet back to the wall, and a slit would cut a gash."""
    for operation in (cv2.MORPH_OPEN, cv2.MORPH_CLOSE):
        plain = cv2.morphologyEx(height, operation, np.ones((3, 3), np.uint8))
        height = np.where(np.abs(plain - height) > 4, plain, height)
    return height


def _drop_islands(height: np.ndarray) -> None:
    _, pieces, boxes, _ = cv2.connectedComponentsWithStats(np.isfinite(height).view(np.uint8), connectivity=4)
    height[(boxes[:, cv2.CC_STAT_AREA] < _MIN_ISLAND)[pieces]] = np.nan


def _beyond_m(site: Site, wall: SiteWall, points_m: np.ndarray) -> np.ndarray:
    """Positive for the points, in `facade`, that belong to another wall."""
    others_m = [remoteness_m(other, points_m) for other in site.walls if other is not wall]
    return (
        remoteness_m(wall, points_m) - np.min(others_m, axis=0)
        if others_m
        else np.full(len(points_m), -np.inf)
    )


def _mitre(relief: Relief, site: Site, wall: SiteWall) -> None:
    xs_m = relief.metres(np.arange(relief.front_m.shape[1]))
    for heights_m in (relief.front_m, relief.behind_m) if len(site.walls) > 1 else ():
        for first in range(0, len(heights_m), 128):  # in bands, to bound the memory
            band_m = heights_m[first : first + 128]
            rows, columns = np.nonzero(np.isfinite(band_m))
            points_m = np.column_stack([xs_m[columns], relief.metres(rows + first), band_m[rows, columns]])
            points_m = transform_points(wall.facade_from_wall, points_m).astype(np.float32)
            foreign = _beyond_m(site, wall, points_m) > relief.cell_m / 2
            band_m[rows[foreign], columns[foreign]] = np.nan


def _behind(front: np.ndarray, back: np.ndarray, gap: float) -> np.ndarray:
    """It reaches one cell out from under what hides it, to meet the wall that shows."""
    hidden = cv2.morphologyEx((front - back > gap).view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    behind = np.full_like(front, np.nan)
    _, patches = cv2.connectedComponents(cv2.dilate(hidden, np.ones((11, 11), np.uint8)))
    for number, box in enumerate(find_objects(patches), 1):
        window = widened(box, 2)
        patch, shown = patches[window] == number, front[window]
        known = patch & (hidden[window] > 0)
        if known.sum() < 150:
            continue
        sheet = _tidied(nearest(np.where(known, back[window], np.nan)), gap)
        under = patch & (shown - sheet > gap)
        seam = cv2.dilate(under.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool) & (
            np.abs(shown - sheet) < 3
        )
        behind[window][under], behind[window][seam] = sheet[under], shown[seam]
    return behind
