"""The keyframes that show a wall, and what each says of a coarse grid of points on it."""

from dataclasses import dataclass

import cv2
import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose, invert, transform_points
from cairn_core.surfels import select
from cairn_export.source import Source
from cairn_export.surface.photos import load_photo
from cairn_export.surface.terrain import Terrain, nodes_in_shadow
from cairn_render.detail import z_order
from cairn_render.spans import Spans

_APART = 0.1  # of the viewing distance, or in radians: a keyframe nearer to another adds nothing
_GLANCE_PX = 300  # the least longer side of the pictures that visibility and exposure are judged on
_MIN_COSINE = 0.25
_ASIDE = 2.5  # how far along the wall a view is used, in its distances from it
_CLEAR_M = np.finfo(np.float16).max


@dataclass(frozen=True)
class View:
    keyframe: int
    camera_from_wall: Pose
    nearest_m: np.ndarray  # a small float16 depth image of the obstacles; vast where there are none
    nodes: np.ndarray  # those that are in view
    worth: np.ndarray  # for each of them: how sharply and squarely it is seen
    clear: np.ndarray  # a mask of those that nothing hides
    rgb: np.ndarray  # (N, 3) in the photo
    off_axis: np.ndarray  # the square of the distance from the photo's middle, 1 in its corners


def survey(
    source: Source, wall_from_map: Pose, terrain: Terrain, obstacles: np.ndarray, distance_m: float
) -> list[View]:
    """`obstacles` are surfels in the wall's frame."""
    wall_from_camera = wall_from_map @ source.map_from_camera
    spans = Spans(select(obstacles, z_order(obstacles)))
    views = (
        _view(source, int(source.keyframes[index]), wall_from_camera[index], terrain, spans, distance_m)
        for index in spread(wall_from_camera, distance_m, _APART)
    )
    return [view for view in views if view]


def spread(wall_from_camera: Pose, distance_m: float, apart: float) -> list[int]:
    """Those before the wall, thinned."""
    places = np.column_stack([wall_from_camera[:, :3, 3] / distance_m, wall_from_camera[:, :3, 2] / 2])
    free, chosen = wall_from_camera[:, 2, 3] > 0, []
    for index in range(len(places)):
        if free[index]:
            chosen.append(index)
            free &= np.linalg.norm(places - places[index], axis=1) > apart
    return chosen


def _view(
    source: Source,
    keyframe: int,
    wall_from_camera: Pose,
    terrain: Terrain,
    obstacles: Spans,
    distance_m: float,
) -> View | None:
    lens, eye_m = source.camera.pinhole, tuple(wall_from_camera[:3, 3])
    nodes, across, down, depths_m, ranges_m, cosines = _nodes_in_view(terrain, wall_from_camera, lens)
    if not len(nodes):
        return None
    photo = load_photo(source, keyframe, lens.fx * _GLANCE_PX / max(lens.width, lens.height))
    at = (down * photo.view.height).astype(int), (across * photo.view.width).astype(int)
    nearest_m = obstacles.draw(invert(wall_from_camera), photo.view, fronts_only=False).depth_m()
    nearest_m, trust = np.minimum(nearest_m, _CLEAR_M).astype(np.float16), photo.trust[at]
    worth = cosines**3 * (distance_m / ranges_m) ** 2 / (1 + (photo.blur_px() / 2) ** 2)
    return View(
        keyframe,
        invert(wall_from_camera),
        nearest_m,
        nodes.astype(np.int32),
        (worth * np.maximum(trust, 1e-3)).astype(np.float32),
        (nearest_m[at] > depths_m) & (trust > 0) & ~nodes_in_shadow(terrain, nodes, eye_m),
        cv2.blur(photo.straightened(), (5, 5))[at],
        (2 * (across - 0.5) ** 2 + 2 * (down - 0.5) ** 2).astype(np.float32),
    )


def _nodes_in_view(terrain: Terrain, wall_from_camera: Pose, lens: Pinhole) -> list[np.ndarray]:
    """Their numbers, places as shares of the photo's sides, depths, ranges, and cosines to the wall."""
    nodes_m, eye_m = terrain.nodes_m.reshape(-1, 3), wall_from_camera[:3, 3]
    nodes = np.flatnonzero(np.abs(nodes_m[:, 0] - eye_m[0]) < _ASIDE * eye_m[2])
    x, y, z = transform_points(invert(wall_from_camera), nodes_m.take(nodes, axis=0)).T
    ranges_m, ahead_m = np.sqrt(x * x + y * y + z * z), np.maximum(z, 1e-6)
    cosines = (eye_m[2] - nodes_m[nodes, 2]) / ranges_m
    across = (lens.fx * x / ahead_m + lens.cx + 0.5) / lens.width
    down = (lens.fy * y / ahead_m + lens.cy + 0.5) / lens.height
    shown = (z > 0) & (np.abs(across - 0.5) < 0.5) & (np.abs(down - 0.5) < 0.5) & (cosines > _MIN_COSINE)
    return [values[shown] for values in (nodes, across, down, z, ranges_m, cosines)]
