"""Pictures of surfels in `map`, as (H, W, 3) RGB."""

from typing import NamedTuple

import cv2
import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose, invert, make_pose, transform_points
from cairn_core.surfels import join, select
from cairn_core.walls import Wall, main_wall, up_direction
from cairn_render.backends import Backend, CpuBackend
from cairn_render.picture import Look, Picture
from cairn_render.raster import Canvas
from cairn_render.scene import Scene

_LONG_SIDE_PX = 1280
_MIN_WALL_SHARE = 0.45
_STAND_BACK = 20.0  # in viewing distances: so far that the picture is an elevation
_GLANCE = Pinhole(96, 64, 56.0, 56.0, 47.5, 31.5)  # for comparing viewpoints
_DIMMEST = 0.4  # a map whose median brightness is lower is brightened to this


class _Shot(NamedTuple):
    map_from_eye: Pose
    drawn: np.ndarray  # SURFEL
    framed: np.ndarray  # (N, 3) points in `map` that the picture should hold


class Style(NamedTuple):
    backend: Backend = CpuBackend()
    look: Look = "colour"
    under: np.ndarray | None = None  # an RGB image to draw over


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
    return keyframe_view(_brightened(shot.drawn), shot.map_from_eye, view, style)


def keyframe_view(
    surfels: np.ndarray, map_from_camera: Pose, view: Pinhole, style: Style = _PLAIN
) -> np.ndarray:
    """The surfels from any camera, with the chinks between them closed and their facets softened."""
    picture = _drawn(surfels, map_from_camera, view, style.backend)
    rgb, depth_m, covered = picture.rgb(style.look, style.under), picture.depth_m(), picture.covered
    if not covered.any():
        return rgb
    radii_m = picture.field("radius_m")
    radius_px = float(np.median(view.fx * radii_m / depth_m[covered]))
    brush = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * min(round(1.5 * radius_px), 15) + 1,) * 2)
    depth_m[~covered] = 1e9
    chinks = depth_m - cv2.morphologyEx(depth_m, cv2.MORPH_OPEN, brush) > 20 * np.median(radii_m)
    swollen = _drawn(_swollen(surfels, 2.5), map_from_camera, view, style.backend)
    rgb[chinks] = swollen.rgb(style.look, style.under)[chinks]
    return cv2.GaussianBlur(rgb, (0, 0), min(0.4 * radius_px, 3.0))


def _elevation(wall: Wall, surfels: np.ndarray) -> _Shot:
    into = wall.map_from_wall[:3, 2]
    off_wall = np.abs((surfels["position_m"] - wall.map_from_wall[:3, 3]) @ into) / wall.distance_m
    framed = surfels["position_m"][(off_wall < 0.15) & (surfels["normal"] @ into < -0.5)]
    eye = wall.map_from_wall @ make_pose(np.eye(3), np.array([0.0, 0.0, -_STAND_BACK * wall.distance_m]))
    return _Shot(eye, select(surfels, off_wall < 0.4), framed)


def _perspective(map_from_camera: Pose, surfels: np.ndarray) -> _Shot:
    """From the keyframe whose view is both full and deep, turned upright."""
    every = 1 + len(surfels) // 20_000
    sketch = _swollen(surfels[::every].copy(), every**0.5)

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


def _drawn(surfels: np.ndarray, map_from_eye: Pose, view: Pinhole, backend: Backend) -> Picture:
    scene = Scene(backend)
    scene.put(0, surfels)
    return scene.draw(invert(map_from_eye)[None], view)


def _glance(surfels: np.ndarray, map_from_eye: Pose) -> Canvas:
    canvas = Canvas(_GLANCE)
    canvas.draw(surfels, invert(map_from_eye))
    return canvas


def _swollen(surfels: np.ndarray, factor: float) -> np.ndarray:
    surfels = join([surfels])
    surfels["radius_m"] *= factor
    return surfels


def _brightened(surfels: np.ndarray) -> np.ndarray:
    surfels = join([surfels])
    level = np.median(surfels["rgb"].max(1)) / 255 if len(surfels) else _DIMMEST
    gamma = np.log(_DIMMEST) / np.log(np.clip(level, 0.2, _DIMMEST))
    surfels["rgb"] = np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)[surfels["rgb"]]
    return surfels
