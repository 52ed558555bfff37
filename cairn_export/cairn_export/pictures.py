"""Pictures of surfels in `map`, as (H, W, 3) RGB."""

from typing import NamedTuple

import cv2
import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose, invert, make_pose, transform_points
from cairn_core.surfels import select
from cairn_core.walls import Wall, main_wall, up_direction
from cairn_render.backends import Backend, CpuBackend
from cairn_render.culling import spheres_in_view
from cairn_render.picture import Look
from cairn_render.raster import Canvas
from cairn_render.scene import Scene

_LONG_SIDE_PX = 1280
_MIN_WALL_SHARE = 0.45
_STAND_BACK = 20.0  # in viewing distances: so far that the picture is an elevation
_GLANCE = Pinhole(96, 64, 56.0, 56.0, 47.5, 31.5)  # for comparing viewpoints
_DIMMEST = 0.4  # a map whose median brightness is lower is brightened to this
_SWELLING = 2.5  # of the disks that fill the chinks
_SAMPLE, _PART = 20_000, 300_000  # surfels


class _Shot(NamedTuple):
    map_from_eye: Pose
    drawn: np.ndarray  # SURFEL
    framed: np.ndarray  # (N, 3) points in `map` that the picture should hold


class Style(NamedTuple):
    backend: Backend = CpuBackend()
    look: Look = "colour"
    under: np.ndarray | None = None  # an RGB image to draw over
    gamma: float = 1.0  # for the surfels' colours


_PLAIN = Style()


def front_view(
    surfels: np.ndarray, map_from_camera: Pose, size: tuple[int, int] | None = None, style: Style = _PLAIN
) -> np.ndarray:
    """The main wall from the front, or the scene from the flight's best viewpoint if no wall dominates.

    `size` is the width and height; without it the picture takes the shape of what it shows.
    """
    wall = main_wall(surfels, map_from_camera)
    if wall is not None and wall.share >= _MIN_WALL_SHARE:
        shot = _elevation(wall, surfels)
    else:
        shot = _perspective(map_from_camera, surfels)
    view = _framing(transform_points(invert(shot.map_from_eye), shot.framed), size)
    return keyframe_view(shot.drawn, shot.map_from_eye, view, style._replace(gamma=_gamma(shot.drawn)))


def keyframe_view(
    surfels: np.ndarray, map_from_camera: Pose, view: Pinhole, style: Style = _PLAIN
) -> np.ndarray:
    """The surfels from any camera, with the chinks between them closed and their facets softened."""
    scene, camera_from_parts = _scene(surfels, invert(map_from_camera), view, style)
    picture = scene.draw(camera_from_parts, view)
    rgb, (shown, depths_m) = picture.rgb(style.look, style.under), picture.sample()
    if not len(shown):
        return rgb
    radius_px, depth_m = float(np.median(view.fx * shown["radius_m"] / depths_m)), picture.depth_m()
    del picture  # a large one takes gigabytes
    chinks = _chinks(depth_m, radius_px, float(np.median(shown["radius_m"])))
    del depth_m
    scene.swell(_SWELLING)
    cv2.copyTo(scene.draw(camera_from_parts, view).rgb(style.look, style.under), chinks.view(np.uint8), rgb)
    return cv2.GaussianBlur(rgb, (0, 0), min(0.4 * radius_px, 3.0))


def _scene(surfels: np.ndarray, camera_from_map: Pose, view: Pinhole, style: Style) -> tuple[Scene, Pose]:
    """Of what is in view, and the poses to draw it with. Made in parts, so the map is never copied whole."""
    scene, firsts = Scene(style.backend), range(0, len(surfels), _PART)
    levels = np.rint(255 * np.linspace(0, 1, 256) ** style.gamma).astype(np.uint8)
    for number, first in enumerate(firsts):
        part = surfels[first : first + _PART]
        centres_m = transform_points(camera_from_map, part["position_m"])
        part = select(part, spheres_in_view(centres_m, _SWELLING * part["radius_m"], view))
        part["rgb"] = levels[part["rgb"]]
        scene.put(number, part)
    return scene, np.tile(camera_from_map, (len(firsts), 1, 1))


def _chinks(depth_m: np.ndarray, radius_px: float, radius_m: float) -> np.ndarray:
    """A mask of the gaps, no wider than a disk, through which something far behind shows, or nothing."""
    brush = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * min(round(1.5 * radius_px), 15) + 1,) * 2)
    depth_m[depth_m == 0] = 1e9
    return cv2.morphologyEx(depth_m, cv2.MORPH_TOPHAT, brush) > 20 * radius_m


def _elevation(wall: Wall, surfels: np.ndarray) -> _Shot:
    into = wall.map_from_wall[:3, 2]
    off_wall = np.abs((surfels["position_m"] - wall.map_from_wall[:3, 3]) @ into) / wall.distance_m
    framed = surfels["position_m"][(off_wall < 0.15) & (surfels["normal"] @ into < -0.5)]
    eye = wall.map_from_wall @ make_pose(np.eye(3), np.array([0.0, 0.0, -_STAND_BACK * wall.distance_m]))
    return _Shot(eye, select(surfels, off_wall < 0.4), framed)


def _perspective(map_from_camera: Pose, surfels: np.ndarray) -> _Shot:
    """From the keyframe whose view is both full and deep, turned upright."""
    every = 1 + len(surfels) // _SAMPLE
    sketch = surfels[::every].copy()
    sketch["radius_m"] *= every**0.5

    def worth(camera: Pose) -> float:
        depth_m = _glance(sketch, camera).depth_m()
        return float(np.sqrt(depth_m).mean() * (depth_m > 0).mean())

    eye = max(map_from_camera[:: 1 + len(map_from_camera) // 100], key=worth)
    right = np.cross(eye[:3, 2], up_direction(map_from_camera))
    if (length := np.linalg.norm(right)) > 0.3:
        right /= length
        eye = make_pose(np.column_stack([right, np.cross(eye[:3, 2], right), eye[:3, 2]]), eye[:3, 3])
    index = _glance(sketch, eye).index
    x, y, z = transform_points(invert(eye), points := sketch["position_m"][index[index >= 0]]).T
    return _Shot(eye, surfels, points[np.hypot(x, y) < 1.2 * z])


def _framing(points_eye: np.ndarray, size: tuple[int, int] | None) -> Pinhole:
    """The view that holds all the points but stragglers."""
    rays = points_eye[:, :2] / points_eye[:, 2:] if len(points_eye) else np.array([[-1, -0.7], [1, 0.7]])
    low, high = np.quantile(rays, [0.003, 0.997], axis=0)
    span = high - low + 0.06 * max(*(high - low), 1e-3)
    width, height = size or np.maximum(np.rint(_LONG_SIDE_PX * span / span.max()), 64).astype(int)
    focal = min(width / span[0], height / span[1])
    cx, cy = (np.array([width, height]) - 1 - focal * (low + high)) / 2
    return Pinhole(int(width), int(height), focal, focal, cx, cy)


def _glance(surfels: np.ndarray, map_from_eye: Pose) -> Canvas:
    canvas = Canvas(_GLANCE)
    canvas.draw(surfels, invert(map_from_eye))
    return canvas


def _gamma(surfels: np.ndarray) -> float:
    """That brightens a dim map."""
    some = surfels[:: 1 + len(surfels) // _SAMPLE]
    level = np.median(some["rgb"].max(1)) / 255 if len(some) else _DIMMEST
    return float(np.log(_DIMMEST) / np.log(np.clip(level, 0.2, _DIMMEST)))
