"""One wall's coverage. Places are in the wall's frame: x right, y down, in metres."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.coverage.cells import Cells, rasterise
from cairn_core.coverage.gaps import largest_rectangles
from cairn_core.coverage.plain import NO_PHOTOS, Photos, find_plain
from cairn_core.coverage.sight import count_looks
from cairn_core.coverage.states import MARGIN, State, classify
from cairn_core.geometry import Pose, invert
from cairn_core.surfels import moved, select
from cairn_core.walls import Wall, find_walls

# Shares of the viewing distance.
_CELL = 1 / 85
_ON_WALL = 0.18  # what lies this near the plane tells how large the wall is
BEFORE_WALL = 0.6  # and what lies this near stands for it, like a portico or a recess

_MAX_CELLS = 50_000  # a PNG of about 20 kB, for the slow link
_MAX_SURFELS = 60_000
_MIN_LOOKS = 4  # two depth frames must agree, and each takes two keyframes
_UNCONFIRMED = 3  # the newest keyframes: what only they saw is not in the map yet
_LEAST_GAP_M, _LEAST_GAP_M2, _MAX_GAPS = 0.4, 1.0, 5
_SIDES: dict[str, Any] = {"left": np.s_[:, 0], "right": np.s_[:, -1], "top": np.s_[0], "bottom": np.s_[-1]}


class Box(NamedTuple):
    left_m: float
    top_m: float
    width_m: float
    height_m: float


class Gap(NamedTuple):
    box: Box
    state: State  # UNSEEN or WEAK


class _Grid(NamedTuple):
    cell_m: float
    x_m: np.ndarray  # of the cells' middles
    y_m: np.ndarray

    def box(self, rows: slice, columns: slice) -> Box:
        cell_m, x_m, y_m = self.cell_m, self.x_m[columns], self.y_m[rows]
        return Box(
            float(x_m[0] - cell_m / 2), float(y_m[0] - cell_m / 2), len(x_m) * cell_m, len(y_m) * cell_m
        )

    def inside(self, box: Box) -> np.ndarray:
        columns = (self.x_m > box.left_m) & (self.x_m < box.left_m + box.width_m)
        return ((self.y_m > box.top_m) & (self.y_m < box.top_m + box.height_m))[:, None] & columns


@dataclass(frozen=True)
class Coverage:
    wall: Wall
    frame: Box  # of the two pictures
    states: np.ndarray  # (H, W) uint8, of State
    rgb: np.ndarray  # (H, W, 3) uint8: the surfels' colours, and mid grey where there are none
    outline: Box  # round what is mapped, or blank
    gaps: list[Gap]  # the unseen ones first, then by size
    open_sides: list[str]  # of left, right, top and bottom, those past which no camera has looked

    def area_m2(self, state: State) -> float:
        return float(np.mean(self.states == state)) * self.frame.width_m * self.frame.height_m

    def share(self, state: State) -> float:
        """Of the wall within its outline, without the glass."""
        return self.area_m2(state) / sum(map(self.area_m2, (State.GOOD, State.WEAK, State.UNSEEN)))


def cover_walls(
    surfels: np.ndarray, map_from_camera: Pose, view: Pinhole, photos: Photos = NO_PHOTOS
) -> list[Coverage]:
    """The largest wall first. The surfels are in `map`, and may be thinned; `view` is the cameras' lens."""
    walls = find_walls(surfels, map_from_camera)
    return [found for wall in walls if (found := cover(wall, surfels, map_from_camera, view, photos))]


def cover(
    wall: Wall, surfels: np.ndarray, map_from_camera: Pose, view: Pinhole, photos: Photos
) -> Coverage | None:
    """None if next to nothing lies on that wall."""
    surfels = _near(wall, surfels)
    points_m, (_, down, into) = surfels["position_m"], surfels["normal"].T
    off = np.abs(points_m[:, 2]) / wall.distance_m
    if (mapped_m := _corners_m(points_m[(off < _ON_WALL) & (into < -0.7), :2], wall.distance_m)) is None:
        return None
    plain = find_plain(wall, points_m[:, :2], mapped_m, photos, view)
    corners_m = np.concatenate([mapped_m, plain.corners_m()])
    outline = Box(*corners_m.min(0).tolist(), *np.ptp(corners_m, axis=0).tolist())
    grid = cell_m, x_m, y_m = _grid(outline, wall.distance_m)
    places = np.floor((points_m[:, :2] - [x_m[0], y_m[0]]) / cell_m + 0.5).astype(np.intp)
    framed = (places >= 0).all(1) & (places < [len(x_m), len(y_m)]).all(1)
    shown = framed & (into < -0.3)
    cells = rasterise(select(surfels, shown), places[shown], (len(y_m), len(x_m)))
    rgb = np.where(cells.filled[..., None], cells.rgb, np.uint8(128))

    within, blank = grid.inside(outline), plain.at(x_m, y_m) & ~cells.filled
    states = classify(
        Cells(cells.filled | blank, cells.weak | blank, rgb),
        within,
        looked=count_looks(wall, map_from_camera[:-_UNCONFIRMED], view, x_m, y_m) >= _MIN_LOOKS,
        ground=places[framed & (down < -0.8) & (off > _ON_WALL)],
        jutting=places[shown & (points_m[:, 2] < -_ON_WALL * wall.distance_m)],
        cell_m=cell_m,
        distance_m=wall.distance_m,
    )
    sides = [side for side, edge in _SIDES.items() if np.mean(states[edge] == State.BEYOND) > 0.55]
    frame = grid.box(slice(None), slice(None))
    return Coverage(wall, frame, states, rgb, outline, _gaps(states, within, grid), sides)


def _near(wall: Wall, surfels: np.ndarray) -> np.ndarray:
    """Thinned, and in the wall's frame."""
    wall_from_map = invert(wall.map_from_wall).astype(np.float32)
    depths_m = surfels["position_m"] @ wall_from_map[2, :3] + wall_from_map[2, 3]
    near = np.flatnonzero(np.abs(depths_m) < BEFORE_WALL * wall.distance_m)
    return moved(wall_from_map, select(surfels, near[:: 1 + len(near) // _MAX_SURFELS]))


def _gaps(states: np.ndarray, within: np.ndarray, grid: _Grid) -> list[Gap]:
    gaps = []
    for state, least_m in ((State.UNSEEN, _LEAST_GAP_M), (State.WEAK, 2 * _LEAST_GAP_M)):
        found = largest_rectangles((states == state) & within, least_m / grid.cell_m, _MAX_GAPS)
        boxes = sorted((grid.box(*cut) for cut in found), key=lambda gap: -gap.width_m * gap.height_m)
        # Beside a large gap, the slivers of its ragged rim are only clutter.
        least_m2 = max([_LEAST_GAP_M2, *(gap.width_m * gap.height_m / 12 for gap in boxes)])
        gaps += [Gap(gap, state) for gap in boxes if gap.width_m * gap.height_m >= least_m2]
    return gaps[:_MAX_GAPS]


def _corners_m(points_m: np.ndarray, distance_m: float) -> np.ndarray | None:
    """The top left and bottom right of a box round every patch of some size, however far apart they lie."""
    if len(points_m) < 50:
        return None
    low_m = points_m.min(0)
    step_m = max(5 * _CELL * distance_m, float(np.ptp(points_m, axis=0).max()) / 500)
    columns, rows = ((points_m - low_m) / step_m).astype(np.intp).T
    held = np.zeros((rows.max() + 1, columns.max() + 1), np.uint8)
    held[rows, columns] = 1
    patches = cv2.connectedComponents(held)[1][rows, columns]
    sizes = np.bincount(patches)
    kept_m = points_m[sizes[patches] >= 0.03 * sizes.max()]
    corners_m = np.quantile(kept_m, [0.002, 0.998], axis=0)
    return corners_m if np.ptp(corners_m, axis=0).min() > step_m else None


def _grid(outline: Box, distance_m: float) -> _Grid:
    """The cells stay where they are while the outline grows."""
    margin_m = MARGIN * distance_m
    width_m, height_m = outline.width_m + 2 * margin_m, outline.height_m + 2 * margin_m
    finest_m = max(_CELL * distance_m, (width_m * height_m / _MAX_CELLS) ** 0.5)
    cell_m = 0.1 * 2.0 ** float(np.ceil(2 * np.log2(finest_m / 0.1)) / 2)
    x_m, y_m = (
        (np.arange((low_m - margin_m) // cell_m, (low_m + side_m + margin_m) // cell_m + 1) + 0.5) * cell_m
        for low_m, side_m in (outline[::2], outline[1::2])
    )
    return _Grid(cell_m, x_m, y_m)
