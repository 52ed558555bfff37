"""A test pattern: lines that should fall on the building's edges, and a cross on each picked point."""

import cv2
import numpy as np

from cairn_core.geometry import transform_points
from cairn_export.projection.drawing import Sheet, draw
from cairn_export.projection.model import Layout, Model
from cairn_export.projection.projector import Projector

_STEP_M, _LINE_M, _BEHIND_M = 0.04, 0.025, 0.4
_FACING = 0.5  # steeper triangles are a step's side, and stay dark
_WALL, _GRID, _EDGE = (45, 45, 45), (120, 85, 40), (255, 255, 255)  # BGR
_USED, _STRAY = (60, 255, 60), (60, 60, 255)
_SUBPIXEL_BITS = 4


def pattern(model: Model, projector: Projector, points: list[dict]) -> np.ndarray:
    """BGR. `points` are a saved projector's."""
    points_m = transform_points(model.facade_from_map, np.array([point["map_m"] for point in points]))
    sheets = dict(enumerate(map(_outlines, model.reliefs_m, model.layouts)))
    picture, arm_px = draw(model, projector, sheets, _frontal(model)), projector.size_px[0] / 120
    for number, (point, pixel) in enumerate(zip(points, projector.pixels(points_m), strict=True), 1):
        colour, pixel = _USED if point["used"] else _STRAY, pixel.clip(-1e5, 1e5)
        arms = (pixel + arm_px * np.array([[(-1, 0), (1, 0)], [(0, -1), (0, 1)]])) * 2**_SUBPIXEL_BITS
        cv2.polylines(
            picture, list(arms.round().astype(np.int32)), False, colour, 1, cv2.LINE_AA, _SUBPIXEL_BITS
        )
        label = point["name"].removeprefix("on ") if point["name"].isascii() else str(number)
        x, y = (pixel + arm_px * np.array([0.4, -0.4])).astype(int).tolist()
        cv2.putText(
            picture, label[:24], (x, y), cv2.FONT_HERSHEY_SIMPLEX, arm_px / 24, colour, 1, cv2.LINE_AA
        )
    return picture


def _frontal(model: Model) -> np.ndarray:
    """A mask of the triangles that the elevations show. Behind a column, the wall must not get its lines."""
    corners_m = model.vertices_m[model.triangles]
    normals = np.cross(corners_m[:, 1] - corners_m[:, 0], corners_m[:, 2] - corners_m[:, 0])
    shown = (normals * model.facings[model.walls]).sum(1) > _FACING * np.linalg.norm(normals, axis=1)
    for wall, (relief_m, layout) in enumerate(zip(model.reliefs_m, model.layouts, strict=True)):
        own = model.walls == wall
        middles = transform_points(layout.pixel_from_facade, corners_m[own].mean(1))
        columns, rows = np.clip(np.rint(middles[:, :2]), 0, np.array(layout.size_px) - 1).astype(int).T
        shown[own] &= ~(relief_m[rows, columns] > middles[:, 2] + _BEHIND_M)
    return shown


def _outlines(relief_m: np.ndarray, layout: Layout) -> Sheet:
    """Each line lies on the front of its step, with its outer side on the edge. The grid is in metres."""
    filled_m = cv2.medianBlur(np.nan_to_num(relief_m, nan=-1e3), 3)
    brush = np.ones((2 * max(1, round(_LINE_M / layout.m_per_px)) + 1,) * 2, np.uint8)
    bgr = np.full((*relief_m.shape, 3), _WALL, np.uint8)
    for axis in (bgr[::-1], bgr.swapaxes(0, 1)):
        axis[np.arange(0, len(axis), 1 / layout.m_per_px).astype(int)] = _GRID
    lowest_m = cv2.erode(filled_m, brush, borderType=cv2.BORDER_CONSTANT, borderValue=(-1e3,))
    bgr[filled_m - lowest_m > _STEP_M] = _EDGE
    return Sheet(bgr, layout)
