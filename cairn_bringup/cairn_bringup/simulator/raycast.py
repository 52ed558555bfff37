"""Draws the scene along any camera's rays, a tile at a time.

Edges are multisampled: each pixel casts several rays, and each face that they meet is shaded once.
"""

from typing import NamedTuple

import numpy as np

from cairn_bringup.simulator.surface import Surface
from cairn_bringup.simulator.textures import Textures
from cairn_core.geometry import Pose
from cairn_core.jit import kernel

SKY = -1
_TILE = 16
_PIXELS = _TILE * _TILE
# In pixels: the centre, then four pairs around it. No two share a row or a column.
_PAIRS = np.array([[1, 3], [3, -1], [2, -4], [4, 2]]) / 9
_OFFSETS = np.concatenate([[[0.0, 0.0]], _PAIRS, -_PAIRS])
_SAMPLES = len(_OFFSETS)
_OVERLAP_M = 5e-5  # so that rounding lets no ray slip between neighbouring faces
# A colour is one integer with 16 bits each for red, blue and green, so that one product scales all three.
_LANES = 0x00FF_00FF_00FF
_HALF = 0x0080_0080_0080
_HORIZON = 208 | 238 << 16 | 222 << 32
_ZENITH = 96 | 216 << 16 | 148 << 32


class View(NamedTuple):
    rgb: np.ndarray  # (H, W, 3) uint8, free of noise
    depth_m: np.ndarray  # (H, W) float32, along z at each pixel's centre; 0 for the sky
    faces: np.ndarray  # (H, W) int32, the face at that centre, or SKY


class Raycaster:
    def __init__(self, surface: Surface, textures: Textures, rays: np.ndarray, focal_px: float):
        """`rays` is (H, W, 2): where each pixel meets the camera's plane z = 1."""
        self._surface, self._textures, self._focal_px = surface, textures, focal_px
        self._quads_m = surface.quads_m()
        self._height, self._width = rays.shape[:2]
        rays = np.pad(rays, ((0, -self._height % _TILE), (0, -self._width % _TILE), (0, 0)), mode="edge")
        tiled = rays.reshape(len(rays) // _TILE, _TILE, -1, _TILE, 2).transpose(0, 2, 4, 1, 3)
        self._rays = np.ascontiguousarray(tiled.reshape(*tiled.shape[:3], _PIXELS), np.float32)
        margin = 1 / focal_px
        self._tiles = np.concatenate([self._rays.min(axis=3) - margin, self._rays.max(axis=3) + margin], 2)

    def draw(self, world_from_camera: Pose) -> View:
        rotation, eye_m = world_from_camera[:3, :3], world_from_camera[:3, 3]
        bounds_m = self._surface.bounds_m - eye_m
        shape = (self._rays.shape[0] * _TILE, self._rays.shape[1] * _TILE)
        view = View(np.empty((*shape, 3), np.uint8), np.empty(shape, np.float32), np.empty(shape, np.int32))
        facing = np.flatnonzero(np.einsum("ij,ij->i", bounds_m[:, 0], self._surface.normals) < 0)
        ahead, extents = _extents((self._quads_m[facing] - eye_m).reshape(-1, 3) @ rotation)
        offsets = np.column_stack([_OFFSETS / self._focal_px, np.ones(_SAMPLES)]) @ rotation.T
        lens = (self._rays, self._tiles, rotation.astype(np.float32), offsets.astype(np.float32))
        _draw(*lens, 1 / self._focal_px, facing[ahead], extents[ahead], bounds_m, *self._textures, *view)
        return View(*(np.ascontiguousarray(image[: self._height, : self._width]) for image in view))


def _extents(corners_camera: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which quads reach ahead of the camera, and their bounds on z = 1: all of it, if they reach behind too."""
    corners = np.ascontiguousarray(corners_camera.reshape(-1, 4, 3).T)
    ahead = corners[2] > 1e-6
    flat = corners[:2] / np.where(ahead, corners[2], 1.0)
    extents = np.concatenate([flat.min(axis=1), flat.max(axis=1)]).T
    extents[~ahead.all(axis=0)] = -np.inf, -np.inf, np.inf, np.inf
    return ahead.any(axis=0), extents


@kernel
def _draw(
    rays: np.ndarray,
    tiles: np.ndarray,
    rotation: np.ndarray,
    offsets: np.ndarray,
    pixel_rad: float,
    candidates: np.ndarray,
    extents: np.ndarray,
    bounds: np.ndarray,
    texels: np.ndarray,
    levels: np.ndarray,
    texel_m: np.ndarray,
    axes: np.ndarray,
    rgb: np.ndarray,
    depth_m: np.ndarray,
    faces: np.ndarray,
) -> None:
    directions = np.empty((3, _SAMPLES * _PIXELS), np.float32)
    nearness, hits = np.empty(_SAMPLES * _PIXELS, np.float32), np.empty(_SAMPLES * _PIXELS, np.int32)
    for row in range(len(tiles)):
        for column in range(tiles.shape[1]):
            _aim(rays[row, column], rotation, offsets, directions, nearness, hits)
            left, top, right, bottom = tiles[row, column]
            for k in range(len(candidates)):
                if (
                    (extents[k, 1] < bottom)
                    & (extents[k, 3] > top)
                    & (extents[k, 0] < right)
                    & (extents[k, 2] > left)
                ):
                    _cast(candidates[k], bounds, axes, directions, nearness, hits)
            for pixel in range(_PIXELS):
                ray = (directions[0, pixel], directions[1, pixel], directions[2, pixel])
                total, left_over = 0, (1 << _SAMPLES) - 1
                for sample in range(_SAMPLES):
                    if not left_over >> sample & 1:
                        continue
                    face, share = hits[sample * _PIXELS + pixel], 0
                    for other in range(_SAMPLES):
                        same = hits[other * _PIXELS + pixel] == face
                        share += same
                        left_over &= ~(same << other)
                    total += share * _shade(face, ray, pixel_rad, bounds, texels, levels, texel_m, axes)
                    if not left_over:
                        break
                v, u = row * _TILE + pixel // _TILE, column * _TILE + pixel % _TILE
                for channel, shift in enumerate((0, 32, 16)):
                    rgb[v, u, channel] = ((total >> shift & 0xFFFF) + _SAMPLES // 2) // _SAMPLES
                faces[v, u] = hits[pixel]
                depth_m[v, u] = 0.0 if hits[pixel] == SKY else 1 / nearness[pixel]


@kernel
def _aim(
    rays: np.ndarray,
    rotation: np.ndarray,
    offsets: np.ndarray,
    directions: np.ndarray,
    nearness: np.ndarray,
    hits: np.ndarray,
) -> None:
    """Turn a tile's rays into the world. They have met nothing yet."""
    for axis in range(3):
        x, y = rotation[axis, 0], rotation[axis, 1]
        for sample in range(_SAMPLES):
            offset = offsets[sample, axis]
            for pixel in range(_PIXELS):
                directions[axis, sample * _PIXELS + pixel] = x * rays[0, pixel] + y * rays[1, pixel] + offset
    for i in range(len(hits)):
        nearness[i], hits[i] = 0.0, SKY


@kernel
def _cast(
    face: int,
    bounds: np.ndarray,
    axes: np.ndarray,
    directions: np.ndarray,
    nearness: np.ndarray,
    hits: np.ndarray,
) -> None:
    """Nearness is inverse depth, which leaves the loop with no division and no branch."""
    a, b, c = axes[face, 0], axes[face, 1], axes[face, 2]
    a0, a1 = np.float32(bounds[face, 0, a] - _OVERLAP_M), np.float32(bounds[face, 1, a] + _OVERLAP_M)
    b0, b1 = np.float32(bounds[face, 0, b] - _OVERLAP_M), np.float32(bounds[face, 1, b] + _OVERLAP_M)
    inverse, label = np.float32(1 / bounds[face, 0, c]), np.int32(face)
    for i in range(len(hits)):
        w, u, v = directions[c, i] * inverse, directions[a, i], directions[b, i]
        if (w > nearness[i]) & (u >= a0 * w) & (u <= a1 * w) & (v >= b0 * w) & (v <= b1 * w):
            nearness[i], hits[i] = w, label


@kernel
def _shade(
    face: int,
    ray: tuple,
    pixel_rad: float,
    bounds: np.ndarray,
    texels: np.ndarray,
    levels: np.ndarray,
    texel_m: np.ndarray,
    axes: np.ndarray,
) -> int:
    if face == SKY:
        rise = max(ray[2], 0.0) / np.sqrt(ray[0] ** 2 + ray[1] ** 2 + ray[2] ** 2)
        return _mix(_HORIZON, _ZENITH, rise * (2 - rise))
    a, b, c = axes[face, 0], axes[face, 1], axes[face, 2]
    slant = 1 / max(abs(ray[c]), 1e-6)
    depth = abs(bounds[face, 0, c]) * slant
    u = (depth * ray[a] - bounds[face, 0, a]) / (bounds[face, 1, a] - bounds[face, 0, a])
    v = (depth * ray[b] - bounds[face, 0, b]) / (bounds[face, 1, b] - bounds[face, 0, b])
    footprint, level = depth * pixel_rad * (1 + slant) / (2 * texel_m[face]), 0
    while footprint >= 2 and level < levels.shape[1] - 2:
        footprint, level = footprint / 2, level + 1
    fine = _bilinear(texels, levels[face, level, 0], levels[face, level, 1], levels[face, level, 2], u, v)
    level += 1
    coarse = _bilinear(texels, levels[face, level, 0], levels[face, level, 1], levels[face, level, 2], u, v)
    return _mix(fine, coarse, min(max(footprint - 1, 0.0), 1.0))


@kernel
def _bilinear(texels: np.ndarray, first: int, width: int, height: int, u: float, v: float) -> int:
    x, y = min(max(u * width - 0.5, 0.0), width - 1.0), min(max(v * height - 0.5, 0.0), height - 1.0)
    column, row = int(x), int(y)
    at, right, up = first + row * width + column, int(column < width - 1), width * (row < height - 1)
    below = _mix(_texel(texels, at), _texel(texels, at + right), x - column)
    above = _mix(_texel(texels, at + up), _texel(texels, at + up + right), x - column)
    return _mix(below, above, y - row)


@kernel
def _texel(texels: np.ndarray, index: int) -> int:
    texel = texels[np.uint64(index)] & 0xFFFFFF
    return (texel | texel << 24) & _LANES


@kernel
def _mix(first: int, second: int, share: float) -> int:
    weight = int(share * 256 + 0.5)
    return (first * (256 - weight) + second * weight + _HALF) >> 8 & _LANES
