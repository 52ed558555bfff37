"""The keyframes that show a wall, and what each says of a coarse grid of points on it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from cairn_core import masks
from cairn_core.blur import smear_px
from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose, invert, transform_points
from cairn_core.images import decode_resized
from cairn_core.unrolling import photo_sources
from cairn_export.source import Source
from cairn_export.surface.terrain import Terrain, nodes_in_shadow
from cairn_render.raster import Canvas

_APART = 0.1  # of the viewing distance, or in radians: a keyframe nearer to another adds nothing
_GLANCE_PX = 400  # the longer side of the pictures that visibility and exposure are judged on
_MIN_COSINE = 0.25
_ASIDE = 2.5  # how far along the wall a view is used, in its distances from it


class Photo(NamedTuple):
    view: Pinhole  # free of distortion
    rgb: np.ndarray  # as taken, at the view's size
    sources: np.ndarray  # (2, H, W): where each of the view's pixels lies in it
    trust: np.ndarray  # (H, W) in the view; falls to 0 towards the border and the airframe
    blur_px: float


@dataclass(frozen=True)
class View:
    keyframe: int
    camera_from_wall: Pose
    nearest_m: np.ndarray  # a small float16 depth image of the obstacles; infinite where there are none
    nodes: np.ndarray  # those that are in view
    worth: np.ndarray  # for each of them: how sharply and squarely it is seen
    clear: np.ndarray  # a mask of those that nothing hides
    rgb: np.ndarray  # (N, 3) in the photo
    off_axis: np.ndarray  # the square of the distance from the photo's middle, 1 in its corners


def load_photo(source: Source, keyframe: int, shrink: float) -> Photo:
    taken, lens = replace(source.load(keyframe), camera=source.camera), source.camera.pinhole
    size = (max(round(lens.width * min(shrink, 1)), 16), max(round(lens.height * min(shrink, 1)), 16))
    view, rgb = lens.resized(*size), decode_resized(taken.photo, (lens.width, lens.height), size, colour=True)
    columns, rows = photo_sources(taken, view)
    clear = cv2.remap(masks.clear(taken.mask, size), columns, rows, cv2.INTER_LINEAR) == 255
    clear[[0, -1]] = clear[:, [0, -1]] = False
    inside_px = cv2.distanceTransform(clear.view(np.uint8), cv2.DIST_L1, 3)
    trust = np.clip((inside_px - 2) / np.float32(0.06 * min(size)), 0, 1)
    tracks, scale = taken.observations, size[0] / lens.width
    blur_px = smear_px(rgb[..., 1].copy(), tracks["pixel"] * scale, tracks["flow_px_s"] * scale)
    return Photo(view, rgb, np.stack([columns, rows]), trust, blur_px)


def survey(
    source: Source, wall_from_map: Pose, terrain: Terrain, obstacles: np.ndarray, distance_m: float
) -> list[View]:
    """`obstacles` are surfels in the wall's frame."""
    nodes_m, lens = terrain.nodes_m.reshape(-1, 3), source.camera.pinhole
    wall_from_camera, views = wall_from_map @ source.map_from_camera, []
    for index in spread(wall_from_camera, distance_m, _APART):
        eye_m, camera_from_wall = wall_from_camera[index, :3, 3], invert(wall_from_camera[index])
        nodes = np.flatnonzero(np.abs(nodes_m[:, 0] - eye_m[0]) < _ASIDE * eye_m[2])
        x, y, z = transform_points(camera_from_wall, nodes_m[nodes]).T
        ranges_m, ahead = np.sqrt(x * x + y * y + z * z), np.maximum(z, 1e-6)
        cosines = (eye_m[2] - nodes_m[nodes, 2]) / ranges_m
        u, v = (
            (lens.fx * x / ahead + lens.cx + 0.5) / lens.width,
            (lens.fy * y / ahead + lens.cy + 0.5) / lens.height,
        )
        shown = (z > 0) & (np.abs(u - 0.5) < 0.5) & (np.abs(v - 0.5) < 0.5) & (cosines > _MIN_COSINE)
        if not shown.any():
            continue
        nodes, u, v, z, ranges_m, cosines = (values[shown] for values in (nodes, u, v, z, ranges_m, cosines))
        photo = load_photo(source, source.keyframes[index], _GLANCE_PX / max(lens.width, lens.height))
        at = (v * photo.view.height).astype(int), (u * photo.view.width).astype(int)
        canvas = Canvas(photo.view)
        canvas.draw(obstacles, camera_from_wall)
        nearest_m = np.where(canvas.index < 0, np.inf, canvas.depth_m()).astype(np.float16)
        rgb = cv2.blur(cv2.remap(photo.rgb, photo.sources[0], photo.sources[1], cv2.INTER_LINEAR), (5, 5))[at]
        clear = (nearest_m[at] > z) & (photo.trust[at] > 0) & ~nodes_in_shadow(terrain, nodes, eye_m.copy())
        worth = cosines**3 * (distance_m / ranges_m) ** 2 / (1 + (photo.blur_px / 2) ** 2)
        views.append(
            View(
                int(source.keyframes[index]),
                camera_from_wall,
                nearest_m,
                nodes.astype(np.int32),
                (worth * np.maximum(photo.trust[at], 1e-3)).astype(np.float32),
                clear,
                rgb,
                (2 * (u - 0.5) ** 2 + 2 * (v - 0.5) ** 2).astype(np.float32),
            )
        )
    return views


def spread(wall_from_camera: Pose, distance_m: float, apart: float) -> list[int]:
    """Those before the wall, thinned."""
    places = np.column_stack([wall_from_camera[:, :3, 3] / distance_m, wall_from_camera[:, :3, 2] / 2])
    free, chosen = wall_from_camera[:, 2, 3] > 0, []
    for index in range(len(places)):
        if free[index]:
            chosen.append(index)
            free &= np.linalg.norm(places - places[index], axis=1) > apart
    return chosen
