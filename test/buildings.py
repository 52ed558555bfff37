"""Small buildings of flat panels, as an export's Source: noisy surfels, and photos that are cast exactly."""

from itertools import pairwise

import cv2
import numpy as np

from cairn_core import masks
from cairn_core.camera import Camera, Pinhole
from cairn_core.geometry import make_pose
from cairn_core.records import OBSERVATION, SURFEL, Key, Keyframe
from cairn_core.surfels import join, moved
from cairn_export.source import Source

CAMERA = Camera(Pinhole(320, 240, 240.0, 240.0, 159.5, 119.5), distortion=(-0.1, 0.0, 0.0, 0.0))
BRICK, STONE, GLASS, LAWN, SKY = (150, 80, 60), (170, 170, 150), (30, 50, 90), (60, 110, 50), (170, 200, 240)
SPACING_M = 0.03
WINDOW_M, RECESS_M = (1.0, 2.0, 1.2, 2.8), 0.25  # left, right, bottom, top
COLUMN_M, PORCH_M = (4.0, 4.4), 1.0


def panel(corner, across, up, rgb):
    """It faces along across x up."""
    return np.array(corner, float), np.array(across, float), np.array(up, float), rgb


def front(x, z, y, rgb):
    return panel((x[0], y, z[0]), (x[1] - x[0], 0, 0), (0, 0, z[1] - z[0]), rgb)


def house(fattened_m=0.0):
    """6 x 4 m in y = 0, facing -y, with a window and a free column. Its glass is the last panel."""
    left, right, bottom, top = WINDOW_M + fattened_m * np.array([1, -1, 1, -1])
    wide, high = right - left, top - bottom
    pieces = [
        ((0, left), (0, 4)),
        ((right, 6), (0, 4)),
        ((left, right), (0, bottom)),
        ((left, right), (top, 4)),
    ]
    return [
        *(front(x, z, 0, BRICK) for x, z in pieces),
        panel((left, 0, bottom), (0, RECESS_M, 0), (0, 0, high), STONE),
        panel((right, RECESS_M, bottom), (0, -RECESS_M, 0), (0, 0, high), STONE),
        panel((left, 0, bottom), (wide, 0, 0), (0, RECESS_M, 0), STONE),
        panel((left, RECESS_M, top), (wide, 0, 0), (0, -RECESS_M, 0), STONE),
        front(COLUMN_M, (0, 3), -PORCH_M, STONE),
        panel((-1, -2, 0), (8, 0, 0), (0, 2, 0), LAWN),
        front((left, right), (bottom, top), RECESS_M, GLASS),
    ]


def block(corners, height_m=3.0):
    """Plain walls from one corner to the next, anticlockwise from above."""
    return [panel((*a, 0), (*np.subtract(b, a), 0), (0, 0, height_m), BRICK) for a, b in pairwise(corners)]


def colours(piece, a, b):
    """At shares of its sides. Brick is chequered in squares of 20 cm."""
    _, across, up, rgb = piece
    dark = (a * np.linalg.norm(across) // 0.2 + b * np.linalg.norm(up) // 0.2) % 2 * (rgb == BRICK)
    return np.outer(1 - 0.25 * dark, rgb)


def surfels_of(panels, spacing_m=SPACING_M):
    rng, parts = np.random.default_rng(0), []
    for piece in panels:
        corner, across, up, _ = piece
        counts = [max(round(np.linalg.norm(side) / spacing_m), 1) for side in (across, up)]
        a, b = (grid.ravel() for grid in np.meshgrid(*((np.arange(n) + 0.5) / n for n in counts)))
        part, normal = np.zeros(len(a), SURFEL), np.cross(across, up)
        part["position_m"] = (
            corner + np.outer(a, across) + np.outer(b, up) + rng.normal(0, 0.004, (len(a), 3))
        )
        part["normal"], part["rgb"] = normal / np.linalg.norm(normal), colours(piece, a, b)
        part["radius_m"], part["sigma_m"], part["views"] = 0.7 * spacing_m, 0.004, 4
        parts.append(part)
    return join(parts)


def cameras_before(piece, distance_m=4.0, heights_m=(1.0, 3.0)):
    corner, across, _, _ = piece
    right = across / np.linalg.norm(across)
    ahead = np.cross([0, 0, 1], right)
    turn = np.column_stack([right, [0, 0, -1], ahead])
    eyes = [
        corner + s * across - distance_m * ahead + (0, 0, z) for z in heights_m for s in np.linspace(0, 1, 7)
    ]
    return np.array([make_pose(turn, eye) for eye in eyes])


def photo_of(panels, pose):
    pixels = np.mgrid[:240, :320][::-1].reshape(2, -1).T
    rays = np.insert(CAMERA.unproject(pixels), 2, 1, axis=1) @ pose[:3, :3].T
    rgb, nearest = np.tile(np.array(SKY, float), (len(rays), 1)), np.full(len(rays), np.inf)
    for piece in panels:
        corner, across, up, _ = piece
        inverse = np.linalg.inv([across, up, np.cross(across, up)])
        eye, ways = (pose[:3, 3] - corner) @ inverse, rays @ inverse
        depth = -eye[2] / (ways[:, 2] + 1e-12)
        a, b = eye[:2, None] + depth * ways[:, :2].T
        hit = (depth > 0) & (depth < nearest) & (a >= 0) & (a < 1) & (b >= 0) & (b < 1)
        rgb[hit], nearest[hit] = colours(piece, a[hit], b[hit]), depth[hit]
    return cv2.GaussianBlur(rgb.reshape(240, 320, 3), (0, 0), 0.5)


def source_of(surfels, cameras, photos=(), hidden=None, map_from_world=None):
    """`hidden` is the airframe's mask."""
    packed = [
        cv2.imencode(".png", np.clip(rgb, 0, 255).astype(np.uint8)[..., ::-1])[1].tobytes() for rgb in photos
    ]
    mask, pose = (
        b"" if hidden is None else masks.pack(hidden),
        np.eye(4) if map_from_world is None else map_from_world,
    )

    def load(number):
        return Keyframe(Key(0, 0, number), 0, CAMERA, packed[number], np.empty(0, OBSERVATION), mask)

    return Source(moved(pose, surfels), np.arange(len(cameras)), pose @ cameras, CAMERA, load)
