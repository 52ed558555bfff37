"""A wall's foremost surface, for picking points on it. Places are in the wall's frame.

A window's corner is an edge in depth too, and the map rounds it by a few surfels. So near an edge the nearer
surface counts, and a close-up lays one photo on that surface: the corner is then as sharp as the photo, and
where it truly is.
"""

from collections.abc import Callable

import cv2
import numpy as np

from cairn_core import masks
from cairn_core.camera import Camera, Pinhole
from cairn_core.coverage.wall import BEFORE_WALL, Box, Coverage
from cairn_core.errors import InputError
from cairn_core.geometry import Pose, invert, make_pose, transform_points
from cairn_core.images import decode_photo
from cairn_core.surfels import moved, select
from cairn_render.raster import Canvas

_MIN_CELLS, _MAX_CELLS = 16, 4096  # along a side, which every phone can draw
_EDGE_CELLS, _HOLE_CELLS = 3, 8  # how far a surface reaches over a deeper one, and into a hole
_DEPTH_DOUBT_M = 0.05  # what a slanting view turns into an error across the wall
_STEP_PX = 4  # a close-up's pixels between two that are projected


class Relief:
    def __init__(self, coverage: Coverage, surfels: np.ndarray):
        wall, self.frame = coverage.wall, coverage.frame
        self.map_from_wall = wall.map_from_wall
        surfels = moved(invert(wall.map_from_wall), surfels)
        near = np.abs(surfels["position_m"][:, 2]) < BEFORE_WALL * wall.distance_m
        surfels = select(surfels, near & (surfels["normal"][:, 2] < 0.2))
        radius_m = float(np.median(surfels["radius_m"]))
        cell_m = max(min(radius_m, min(self.frame[2:]) / _MIN_CELLS), max(self.frame[2:]) / _MAX_CELLS)
        canvas, depth_m = _from_the_front(surfels, self.frame, cell_m, 20 * wall.distance_m)
        if (empty := canvas.index < 0).all():
            raise InputError("Nothing on this wall can be drawn. Pick points in 3D.")
        apart, labels = cv2.distanceTransformWithLabels(
            empty.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
        )
        nearest = np.flatnonzero(~empty)[labels.astype(np.intp) - 1]
        index = canvas.index.take(nearest)
        self.rgb = np.where(apart[..., None] < 2, surfels["rgb"][index], np.uint8(40))
        self._measured = (apart <= _HOLE_CELLS) & (surfels["inferred"][index] == 0)
        brush = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * _EDGE_CELLS + 1,) * 2)
        self._front_m = cv2.erode(cv2.medianBlur(depth_m.take(nearest), 5), brush)

    def pick(self, x_m: float, y_m: float) -> np.ndarray:
        """In `map`."""
        left_m, top_m, width_m, height_m = self.frame
        place_m = np.array([x_m, y_m])
        if not (
            0 < x_m - left_m < width_m and 0 < y_m - top_m < height_m and self._measured[self._cell(place_m)]
        ):
            raise InputError("Nothing was measured there. Pick a point on masonry.")
        return transform_points(self.map_from_wall, self._on_front(place_m))

    def close_up(
        self,
        box: Box,
        width_px: int,
        map_from_camera: Pose,
        camera: Camera,
        photo: Callable[[int], bytes],
        mask: bytes,
    ) -> np.ndarray | None:
        """RGB, from the photo that shows the box's middle best, if any does; beyond its edge, from `rgb`."""
        size = width_px, max(round(width_px * box.height_m / box.width_m), 1)
        shares = ((np.arange(count) + 0.5) / count for count in np.maximum(np.array(size) // _STEP_PX, 1))
        places_m = np.stack(np.meshgrid(*shares), -1) * box[2:] + box[:2]
        points_m = self._on_front(places_m)
        camera_from_wall = invert(map_from_camera) @ self.map_from_wall
        best = self._best_camera(
            points_m[len(points_m) // 2, points_m.shape[1] // 2], camera_from_wall, camera, mask
        )
        if best is None:
            return None
        pixels, _ = _projected(camera, transform_points(camera_from_wall[best], points_m.reshape(-1, 3)))
        cells = self._columns_and_rows(places_m) - 0.5
        from_cells, from_photo = (
            cv2.resize(grid.reshape(places_m.shape).astype(np.float32), size) for grid in (cells, pixels)
        )
        rgb = cv2.remap(self.rgb, from_cells, np.empty(0), cv2.INTER_LINEAR, borderValue=(40, 40, 40))
        return cv2.remap(
            decode_photo(photo(best)), from_photo, np.empty(0), cv2.INTER_CUBIC, rgb, cv2.BORDER_TRANSPARENT
        )

    def _best_camera(
        self, point_m: np.ndarray, camera_from_wall: Pose, camera: Camera, mask: bytes
    ) -> int | None:
        lens = camera.pinhole
        pixels, within = _projected(
            camera, camera_from_wall[:, :3, :3] @ point_m + camera_from_wall[:, :3, 3]
        )
        columns, rows = pixels[within].astype(int).T
        within[within] = masks.clear(mask, (lens.width, lens.height))[rows, columns] > 0
        sights_m = invert(camera_from_wall)[:, :3, 3] - point_m
        slants = sights_m[:, :2] / np.maximum(-sights_m[:, 2:], 1e-6)
        # A sight line is blocked where it runs behind the foremost surface, as under a porch.
        rises_m = np.linspace(0.3, 4, 24)
        ways_m = point_m[:2] + slants[:, None] * rises_m[:, None]
        blocked = (self._on_front(ways_m)[..., 2] < point_m[2] - rises_m).any(1)
        off_centre = np.abs(pixels / [lens.width, lens.height] - 0.5).max(1)
        doubt_m = np.linalg.norm(sights_m, axis=1) / lens.fx + _DEPTH_DOUBT_M * np.linalg.norm(slants, axis=1)
        doubt_m *= 1 + 10 * np.maximum(off_centre - 0.4, 0)
        doubt_m[~within | blocked | (sights_m[:, 2] >= 0)] = np.inf
        return int(doubt_m.argmin()) if np.isfinite(doubt_m.min()) else None

    def _on_front(self, places_m: np.ndarray) -> np.ndarray:
        return np.concatenate([places_m, self._front_m[self._cell(places_m)][..., None]], -1)

    def _columns_and_rows(self, places_m: np.ndarray) -> np.ndarray:
        return (places_m - self.frame[:2]) / self.frame[2:] * self._front_m.shape[::-1]

    def _cell(self, places_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cells = self._columns_and_rows(places_m).clip(0, np.array(self._front_m.shape[::-1]) - 1).astype(int)
        return cells[..., 1], cells[..., 0]


def _from_the_front(
    surfels: np.ndarray, frame: Box, cell_m: float, back_m: float
) -> tuple[Canvas, np.ndarray]:
    """Also the depth behind the wall's plane. The surfels are spread out to undo the perspective."""
    width, height = round(frame.width_m / cell_m), round(frame.height_m / cell_m)
    positions_m = surfels["position_m"]
    positions_m[:, :2] -= [frame.left_m + frame.width_m / 2, frame.top_m + frame.height_m / 2]
    positions_m[:, :2] *= 1 + positions_m[:, 2:] / back_m
    focals = back_m * width / frame.width_m, back_m * height / frame.height_m
    canvas = Canvas(Pinhole(width, height, *focals, (width - 1) / 2, (height - 1) / 2))
    canvas.draw(surfels, make_pose(np.eye(3), np.array([0, 0, back_m])))
    return canvas, canvas.depth_m() - np.float32(back_m)


def _projected(camera: Camera, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pixels, and whether each is in the photo. Far outside its view, a lens's polynomial folds back."""
    lens = camera.pinhole
    ahead = np.linalg.norm(points_m[:, :2], axis=1) < camera.reach * points_m[:, 2]
    pixels = np.full((len(points_m), 2), -1e4)
    pixels[ahead] = camera.project(points_m[ahead])
    return pixels, np.all((pixels >= 0) & (pixels < [lens.width, lens.height]), axis=1)
