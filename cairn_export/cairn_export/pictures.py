"""Pictures of surfels in `map`, as (H, W, 3) RGB."""

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose, invert, make_pose, transform_points
from cairn_core.walls import Wall, main_wall, up_direction
from cairn_render.raster import Canvas

_LONG_SIDE_PX = 1280
_MIN_WALL_SHARE = 0.45
_STAND_BACK = 20.0  # in viewing distances: so far that the picture is an elevation


def front_view(surfels: np.ndarray, map_from_camera: Pose, size: tuple[int, int] | None = None) -> np.ndarray:
    """The main wall from the front, or the scene from behind the flight if no wall dominates.

    `size` is the width and height; without it the picture takes the shape of what it shows.
    """
    if not len(surfels):
        width, height = size or (_LONG_SIDE_PX, _LONG_SIDE_PX * 3 // 4)
        return Canvas(Pinhole(width, height, 1.0, 1.0, 0.0, 0.0)).colour()
    wall = main_wall(surfels, map_from_camera)
    if wall is not None and wall.share >= _MIN_WALL_SHARE:
        map_from_eye, shown, subject = _facing(wall, surfels)
    else:
        map_from_eye, shown, subject = _behind_flight(map_from_camera, surfels)
    view = _framing(transform_points(invert(map_from_eye), surfels["position_m"][subject]), size)
    return _picture(surfels, map_from_eye, view, shown)


def keyframe_view(surfels: np.ndarray, map_from_camera: Pose, view: Pinhole) -> np.ndarray:
    return _picture(surfels, map_from_camera, view, None)


def _facing(wall: Wall, surfels: np.ndarray) -> tuple[Pose, np.ndarray, np.ndarray]:
    """The eye, a mask of the surfels to draw, and a mask of those to frame."""
    into = wall.map_from_wall[:3, 2]
    behind = (surfels["position_m"] - wall.map_from_wall[:3, 3]) @ into / wall.distance_m
    subject = (np.abs(behind) < 0.15) & (surfels["normal"] @ into < -0.5)
    eye = wall.map_from_wall @ make_pose(np.eye(3), np.array([0.0, 0.0, -_STAND_BACK * wall.distance_m]))
    return eye, np.abs(behind) < 0.6, subject


def _behind_flight(map_from_camera: Pose, surfels: np.ndarray) -> tuple[Pose, np.ndarray, np.ndarray]:
    """As `_facing`, from the keyframe that has most of the map before it, turned upright."""
    sample = surfels[:: 1 + len(surfels) // 3000]
    cameras = map_from_camera[:: 1 + len(map_from_camera) // 200]
    eye = max(cameras, key=lambda camera: _in_sight(camera, sample).sum())
    right = np.cross(eye[:3, 2], up_direction(map_from_camera))
    if (length := np.linalg.norm(right)) > 0.3:
        right /= length
        eye = make_pose(np.column_stack([right, np.cross(eye[:3, 2], right), eye[:3, 2]]), eye[:3, 3])
    return eye, np.ones(len(surfels), bool), _in_sight(eye, surfels)


def _in_sight(map_from_eye: Pose, surfels: np.ndarray) -> np.ndarray:
    x, y, z = transform_points(invert(map_from_eye), surfels["position_m"]).T
    facing = ((surfels["position_m"] - map_from_eye[:3, 3]) * surfels["normal"]).sum(1) < 0
    return facing & (np.abs(x) < z) & (np.abs(y) < 0.7 * z)


def _framing(points_eye: np.ndarray, size: tuple[int, int] | None) -> Pinhole:
    """The view that holds all the points but stragglers."""
    rays = points_eye[:, :2] / points_eye[:, 2:] if len(points_eye) else np.array([[-1, -0.7], [1, 0.7]])
    low, high = np.quantile(rays, [0.003, 0.997], axis=0)
    span = high - low + 0.06 * max(*(high - low), 1e-3)
    width, height = size or np.maximum(np.rint(_LONG_SIDE_PX * span / span.max()), 64).astype(int)
    focal = min(width / span[0], height / span[1])
    cx, cy = (np.array([width, height]) - 1 - focal * (low + high)) / 2
    return Pinhole(int(width), int(height), focal, focal, cx, cy)


def _picture(surfels: np.ndarray, map_from_eye: Pose, view: Pinhole, shown: np.ndarray | None) -> np.ndarray:
    canvas = Canvas(view)
    canvas.draw(surfels, invert(map_from_eye), shown)
    return canvas.colour()
