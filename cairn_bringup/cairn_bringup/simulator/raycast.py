"""Draws the scene along any camera's rays, a tile at a time.

Edges are multisampled: each pixel casts several rays, and each face that they meet is shaded once.
"""

from typing import NamedTuple

import numpy as np

from cairn_bringup.simulator.materials import Material
from cairn_bringup.simulator.shading import SKY, shade
from cairn_bringup.simulator.surface import Surface
from cairn_bringup.simulator.textures import Textures
from cairn_core.geometry import Pose
from cairn_core.jit import kernel

_TILE = 16
_PIXELS = _TILE * _TILE
# In pixels: the centre, then four pairs around it. No two share a row or a column.
_PAIRS = np.array([[1, 3], [3, -1], [2, -4], [4, 2]]) / 9
_OFFSETS = np.concatenate([[[0.0, 0.0]], _PAIRS, -_PAIRS])
_SAMPLES = len(_OFFSETS)
_NEAR_M = 1e-3
_OVERLAP_M = 5e-5  # so that rounding lets no ray slip between neighbouring faces


class View(NamedTuple):
    rgb: np.ndarray  # (H, W, 3) uint8, free of noise
    depth_m: np.ndarray  # (H, W) float32, along z at each pixel's centre; 0 for the sky
    faces: np.ndarray  # (H, W) int32, the face at that centre, or SKY
    glazing: np.ndarray  # (H, W) float32, the share of the pixel that panes fill; 0 unless they mirror

    @property
    def sky(self) -> np.ndarray:
        return np.asarray(self.faces == SKY)


class Raycaster:
    def __init__(
        self, surface: Surface, textures: Textures, rays: np.ndarray, density_px: np.ndarray, mirrors: bool
    ):
        """Where each pixel meets the camera's plane z = 1, and the pixels for a unit of that plane there."""
        self._surface, self._textures = surface, textures
        self._mirrors = mirrors & np.append(surface.materials == Material.GLASS, False)  # the last is SKY's
        self._quads_m = surface.quads_m()
        self._height, self._width = rays.shape[:2]
        self._rays = np.ascontiguousarray(_tiled(rays), np.float32)
        density_px = np.median(_tiled(density_px[..., None]), axis=3)
        self._pixel_rad = 1 / density_px[..., 0]
        self._offsets = np.insert(_OFFSETS / density_px[..., None], 2, 1.0, axis=3)
        margin = self._pixel_rad[..., None].astype(np.float32)
        self._tiles = np.concatenate([self._rays.min(axis=3) - margin, self._rays.max(axis=3) + margin], 2)

    def draw(self, world_from_camera: Pose) -> View:
        rotation, eye_m = world_from_camera[:3, :3], world_from_camera[:3, 3]
        bounds_m = self._surface.bounds_m - eye_m
        shape = (self._rays.shape[0] * _TILE, self._rays.shape[1] * _TILE)
        view = View(
            np.empty((*shape, 3), np.uint8),
            np.empty(shape, np.float32),
            np.empty(shape, np.int32),
            np.zeros(shape, np.float32),
        )
        facing = np.flatnonzero(np.einsum("ij,ij->i", bounds_m[:, 0], self._surface.normals) < 0)
        extents = _extents((self._quads_m[facing] - eye_m).reshape(-1, 3) @ rotation)
        ahead = ~np.isnan(extents[:, 0])
        offsets = (self._offsets.reshape(-1, 3) @ rotation.T).reshape(self._offsets.shape)
        lens = (self._rays, self._tiles, rotation.astype(np.float32), offsets.astype(np.float32))
        _draw(
            *lens,
            self._pixel_rad,
            facing[ahead],
            extents[ahead],
            bounds_m,
            self._textures,
            self._mirrors,
            *view,
        )
        return View(*(np.ascontiguousarray(image[: self._height, : self._width]) for image in view))


def _tiled(image: np.ndarray) -> np.ndarray:
    """(H, W, C) to (rows, columns, C, a tile's pixels)."""
    height, width, channels = image.shape
    image = np.pad(image, ((0, -height % _TILE), (0, -width % _TILE), (0, 0)), mode="edge")
    tiled = image.reshape(len(image) // _TILE, _TILE, -1, _TILE, channels).transpose(0, 2, 4, 1, 3)
    return tiled.reshape(*tiled.shape[:3], _PIXELS)


def _extents(corners_camera: np.ndarray) -> np.ndarray:
    """(N, 4) left, top, right and bottom on z = 1 of each quad's part ahead of the camera, or NaN."""
    corners = np.ascontiguousarray(corners_camera.reshape(-1, 4, 3).T)
    ahead, ends = corners[2] > _NEAR_M, []
    for turn in (-1, 1):  # a corner behind the camera slides along each of its edges, up to the near plane
        other = np.roll(corners, turn, axis=1)
        share = np.where(ahead, 0.0, np.nan)
        np.divide(_NEAR_M - corners[2], other[2] - corners[2], share, where=~ahead & (other[2] > _NEAR_M))
        end = corners + share * (other - corners)
        ends.append(end[:2] / end[2])
    flat = np.concatenate(ends, axis=1)
    return np.concatenate([np.fmin.reduce(flat, axis=1), np.fmax.reduce(flat, axis=1)]).T


@kernel
def _draw(
    rays: np.ndarray,
    tiles: np.ndarray,
    rotation: np.ndarray,
    offsets: np.ndarray,
    pixel_rad: np.ndarray,
    candidates: np.ndarray,
    extents: np.ndarray,
    bounds: np.ndarray,
    textures: Textures,
    mirrors: np.ndarray,
    rgb: np.ndarray,
    depth_m: np.ndarray,
    faces: np.ndarray,
    glazing: np.ndarray,
) -> None:
    directions = np.empty((3, _SAMPLES * _PIXELS), np.float32)
    nearness, hits = np.empty(_SAMPLES * _PIXELS, np.float32), np.empty(_SAMPLES * _PIXELS, np.int32)
    band, shares = np.empty(len(extents), np.int64), np.empty(_SAMPLES * _PIXELS, np.int32)
    colours, axes = np.empty((_PIXELS, 3), np.uint8), textures.axes
    mirroring = mirrors.any()
    for row in range(len(tiles)):
        count = _select_band(tiles[row], extents, band)
        for column in range(tiles.shape[1]):
            _aim(rays[row, column], rotation, offsets[row, column], directions, nearness, hits)
            left, top, right, bottom = tiles[row, column]
            for k in band[:count]:
                if (
                    extents[k, 0] < right
                    and extents[k, 2] > left
                    and extents[k, 1] < bottom
                    and extents[k, 3] > top
                ):
                    _cast(candidates[k], bounds, axes, directions, nearness, hits)
            _count_shares(hits, shares)
            shade(hits, shares, directions, pixel_rad[row, column], bounds, textures, colours)
            for pixel in range(_PIXELS):
                v, u = row * _TILE + pixel // _TILE, column * _TILE + pixel % _TILE
                for channel in range(3):
                    rgb[v, u, channel] = colours[pixel, channel]
                faces[v, u] = hits[pixel]
                depth_m[v, u] = 0.0 if hits[pixel] == SKY else 1 / nearness[pixel]
                for sample in range(_SAMPLES * mirroring):
                    glazing[v, u] += mirrors[hits[sample * _PIXELS + pixel]] / _SAMPLES


@kernel
def _select_band(tiles: np.ndarray, extents: np.ndarray, band: np.ndarray) -> int:
    """List the extents that reach into a row of tiles, and return their number."""
    top, bottom, count = np.inf, -np.inf, 0
    for column in range(len(tiles)):
        top, bottom = min(top, tiles[column, 1]), max(bottom, tiles[column, 3])
    for k in range(len(extents)):
        band[count] = k
        count += (extents[k, 1] < bottom) & (extents[k, 3] > top)
    return count


@kernel
def _count_shares(hits: np.ndarray, shares: np.ndarray) -> None:
    """The first of a pixel's rays to meet a face gets the number that met it, and the others 0."""
    for sample in range(_SAMPLES):
        for pixel in range(_PIXELS):
            face, share, first = hits[sample * _PIXELS + pixel], np.int32(0), True
            for other in range(_SAMPLES):
                same = hits[other * _PIXELS + pixel] == face
                share, first = np.int32(share + same), first & ~(same & (other < sample))
            shares[sample * _PIXELS + pixel] = share * first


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
        nearest, hit = nearness[i], hits[i]
        meets = (w > nearest) & (u >= a0 * w) & (u <= a1 * w) & (v >= b0 * w) & (v <= b1 * w)
        nearness[i], hits[i] = w if meets else nearest, label if meets else hit
