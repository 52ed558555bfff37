"""The differentiable rasteriser: the error of the opaque picture against a photo, and its gradients.

`Canvas` gives each pixel to one disk, so its error is a step function of where the disks lie. Here a disk's
rim is a ramp, read as the chance that the disk covers the pixel, and the loss is the error to be expected
of the opaque picture. Colours are never blended: a fit to blends would look worse once drawn opaque.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose
from cairn_core.jit import kernel
from cairn_render.raster import MIN_RADIUS_PX, NEAR_M, Lens, lens_of, turned

# The columns of a table of disks, in metres and levels, and of its gradients.
POSITION, NORMAL, RADIUS, RGB, COLUMNS = 0, 3, 6, 7, 10
# A row of gradients goes on: the pixels that show the disk, their loss, and the loss saved without it.
PIXELS, LOSS, HARM, _TALLIES = 10, 11, 12, 13

RIM = 0.4  # the ramp runs from 1 - RIM to 1 + RIM in squared radii, which keeps the disk's area
LAYERS = 4  # the nearest at each pixel; the last of so many counts as opaque

_WHITE = 255
_EMPTY = np.int64(np.iinfo(np.int64).max)
_ROW = np.int64(0xFFFFFFFF)
_STEPS_PER_M = 2.0**19  # depth is sorted as an integer: steps of 2 micrometres, up to 4 km


class Target(NamedTuple):
    rgb: np.ndarray  # (H, W, 3) uint8; black pixels say nothing
    surface: np.ndarray  # (H, W) uint8; not 0 where a pixel should be covered
    gain: np.ndarray  # (3,) the photo's exposure against the disks' colours


@dataclass(frozen=True)
class Comparison:
    loss: float
    rows: np.ndarray  # (M,) of the disks in view
    gradients: np.ndarray  # (M, 13) for those, in the disks' own frame; then PIXELS, LOSS and HARM
    gain: np.ndarray  # (3,) that would have fitted the photo best


class SoftCanvas:
    """Keeps its buffers from one comparison to the next, which overwrites the last one's arrays."""

    def __init__(self, view: Pinhole, hole_loss: float, spill_loss: float, outlier_loss: float):
        """A covered pixel's loss is its squared error, which grows only linearly beyond `outlier_loss`.

        An open pixel costs `hole_loss` where there should be surface, and elsewhere earns `spill_loss`.
        """
        self.view, self._losses = view, (float(hole_loss), -float(spill_loss), float(outlier_loss))
        self._layers = np.full((view.height, view.width, LAYERS), _EMPTY)
        self._reserve(0)

    def compare(
        self, disks: np.ndarray, spans: np.ndarray, camera_from_disks: Pose, target: Target
    ) -> Comparison:
        """Draw the (S, 2) spans of rows, with colours times the target's gain."""
        if (most := int(np.diff(spans).sum())) > len(self._rows):
            self._reserve(most + most // 4)
        pose, lens = np.ascontiguousarray(camera_from_disks, np.float64), lens_of(self.view)
        count = _draw(disks, spans, pose, lens, self._rows, self._seen, self._layers)
        gradients, sums = self._gradients[:count], np.zeros((2, 3))
        gradients.fill(0)
        (rgb, surface), gain = target[:2], np.array(target.gain, np.float64)
        loss = _shade(self._layers, self._seen, lens, rgb, surface, gain, self._losses, gradients, sums)
        _turn_back(gradients, pose)
        return Comparison(loss, self._rows[:count], gradients, gain - sums[0] / (sums[1] + 1))

    def _reserve(self, count: int) -> None:
        self._rows = np.empty(count, np.int32)
        self._seen = np.empty((count, COLUMNS), np.float32)  # in the camera's frame
        self._gradients = np.empty((count, _TALLIES), np.float32)


@kernel
def _draw(
    disks: np.ndarray,
    spans: np.ndarray,
    pose: np.ndarray,
    lens: Lens,
    rows: np.ndarray,
    seen: np.ndarray,
    layers: np.ndarray,
) -> int:
    """Lists the disks in view, and sorts them into each pixel's layers, as depth then place in the list."""
    height, width, _ = layers.shape
    fx, fy, cx, cy = lens
    per_fx, per_fy, outer, count = 1 / fx, 1 / fy, math.sqrt(1 + RIM), 0
    for span in range(len(spans)):
        for i in range(spans[span, 0], spans[span, 1]):
            x, y, z = _turned(pose, disks, i, POSITION)
            x, y, z, radius = x + pose[0, 3], y + pose[1, 3], z + pose[2, 3], disks[i, RADIUS]
            if not z - outer * radius > NEAR_M or fx * radius > width * z:
                continue
            ray_x, ray_y = x / z, y / z
            u, v, size = fx * ray_x + cx, fy * ray_y + cy, outer * radius / (z - outer * radius)
            nx, ny, nz = _turned(pose, disks, i, NORMAL)
            wide = math.sqrt(max(1 + ray_x * ray_x - (nx - ray_x * nz) ** 2, 0.0))
            tall = math.sqrt(max(1 + ray_y * ray_y - (ny - ray_y * nz) ** 2, 0.0))
            reach_u = max(fx * size * wide, outer * MIN_RADIUS_PX)
            reach_v = max(fy * size * tall, outer * MIN_RADIUS_PX)
            if not (-reach_u < u < width + reach_u and -reach_v < v < height + reach_v):
                continue
            rows[count] = i
            for k, value in enumerate((x, y, z, nx, ny, nz)):
                seen[count, k] = value
            for k in range(RADIUS, COLUMNS):
                seen[count, k] = disks[i, k]
            plane, per_area = nx * x + ny * y + nz * z, 1 / (radius * radius)
            left, right = max(math.ceil(u - reach_u), 0), min(math.floor(u + reach_u) + 1, width)
            for row in range(max(math.ceil(v - reach_v), 0), min(math.floor(v + reach_v) + 1, height)):
                down = (row - cy) * per_fy
                for column in range(left, right):
                    across = (column - cx) * per_fx
                    hit = plane / (nx * across + ny * down + nz)
                    on_disk = ((hit * across - x) ** 2 + (hit * down - y) ** 2 + (hit - z) ** 2) * per_area
                    on_dot = ((column - u) ** 2 + (row - v) ** 2) / MIN_RADIUS_PX**2
                    depth = hit if on_disk <= max(on_dot, 1.0) else z
                    key = np.int64(min(depth * _STEPS_PER_M, 2.0**31 - 2)) << 32 | count
                    key = key if min(on_dot, on_disk) < 1 + RIM else _EMPTY
                    for layer in range(LAYERS):
                        at = np.uint64(row), np.uint64(column), np.uint64(layer)
                        layers[at], key = min(layers[at], key), max(layers[at], key)
            count += 1
    return count


@kernel
def _shade(
    layers: np.ndarray,
    seen: np.ndarray,
    lens: Lens,
    rgb: np.ndarray,
    surface: np.ndarray,
    gain: np.ndarray,
    losses: tuple[float, float, float],
    gradients: np.ndarray,
    sums: np.ndarray,
) -> float:
    """Front to back for each layer's share of the pixel, then back to front for gradients. Clears layers."""
    fx, fy, cx, cy = lens
    per_fx, per_fy, (hole_loss, spill_loss, outlier_loss) = 1 / fx, 1 / fy, losses
    kept, total = np.empty((LAYERS, 9)), 0.0
    g0, g1, g2 = gain[0], gain[1], gain[2]
    xe0 = xe1 = xe2 = xx0 = xx1 = xx2 = 0.0  # for the gain: colour by error, and by itself
    for row in range(layers.shape[0]):
        down = (row - cy) * per_fy
        for column in range(layers.shape[1]):
            p0, p1, p2 = float(rgb[row, column, 0]), float(rgb[row, column, 1]), float(rgb[row, column, 2])
            if p0 + p1 + p2 == 0:
                continue
            across, clear, count = (column - cx) * per_fx, 1.0, 0
            while count < LAYERS and layers[row, column, count] != _EMPTY:
                i = np.uint64(layers[row, column, count] & _ROW)
                x, y, z = float(seen[i, 0]), float(seen[i, 1]), float(seen[i, 2])
                nx, ny, nz = float(seen[i, 3]), float(seen[i, 4]), float(seen[i, 5])
                per_facing, per_z = 1 / (nx * across + ny * down + nz), 1 / z
                per_radius = 1 / float(seen[i, RADIUS])
                hit = (nx * x + ny * y + nz * z) * per_facing
                dx, dy, dz = hit * across - x, hit * down - y, hit - z
                du, dv = fx * (across - x * per_z), fy * (down - y * per_z)
                on_disk = (dx * dx + dy * dy + dz * dz) * per_radius * per_radius
                on_dot = (du * du + dv * dv) / MIN_RADIUS_PX**2
                ramp = min(max((1 + RIM - min(on_dot, on_disk)) / (2 * RIM), 0.0), 1.0)
                ramp = 1.0 if count == LAYERS - 1 else ramp
                cover = ramp * ramp * (3 - 2 * ramp)
                slope = -clear * 6 * ramp * (1 - ramp) / RIM  # twice that of its share, by squared radii
                if on_disk < on_dot:
                    pull = slope * per_radius * per_radius
                    tilt = pull * (dx * across + dy * down + dz) * per_facing
                    kept[count, 0] = tilt * nx - pull * dx
                    kept[count, 1] = tilt * ny - pull * dy
                    kept[count, 2] = tilt * nz - pull * dz
                    kept[count, 3], kept[count, 4], kept[count, 5] = -tilt * dx, -tilt * dy, -tilt * dz
                    kept[count, RADIUS] = -slope * on_disk * per_radius
                else:
                    pull = slope * per_z / MIN_RADIUS_PX**2
                    kept[count, 0], kept[count, 1] = -pull * du * fx, -pull * dv * fy
                    kept[count, 2] = pull * (du * fx * x + dv * fy * y) * per_z
                    kept[count, 3] = kept[count, 4] = kept[count, 5] = kept[count, RADIUS] = 0.0
                kept[count, 7], kept[count, 8] = cover, clear * cover
                clear *= 1 - cover
                count += 1
            behind = hole_loss if surface[row, column] else spill_loss
            for layer in range(count - 1, -1, -1):
                i = np.uint64(layers[row, column, layer] & _ROW)
                c0, c1, c2 = float(seen[i, RGB]), float(seen[i, RGB + 1]), float(seen[i, RGB + 2])
                e0, e1, e2 = g0 * c0 - p0, g1 * c1 - p1, g2 * c2 - p2
                if max(p0, p1, p2) == _WHITE:  # the photo is clipped, so a brighter colour is as good
                    e0 = min(e0, 0.0) if p0 == _WHITE else e0
                    e1 = min(e1, 0.0) if p1 == _WHITE else e1
                    e2 = min(e2, 0.0) if p2 == _WHITE else e2
                trust = 1 / math.sqrt(1 + (e0 * e0 + e1 * e1 + e2 * e2) / outlier_loss)
                loss = 2 * (e0 * e0 + e1 * e1 + e2 * e2) * trust / (1 + trust)
                cover, share = kept[layer, 7], kept[layer, 8]
                if share == 0:  # hidden, but it would show if those before it were gone
                    behind += cover * (loss - behind)
                    continue
                for k in range(RGB):
                    gradients[i, k] += (loss - behind) * kept[layer, k]
                weight = share * trust
                gradients[i, RGB] += 2 * weight * g0 * e0
                gradients[i, RGB + 1] += 2 * weight * g1 * e1
                gradients[i, RGB + 2] += 2 * weight * g2 * e2
                gradients[i, PIXELS] += share
                gradients[i, LOSS] += share * loss
                gradients[i, HARM] += share * (loss - behind)
                xe0, xe1, xe2 = xe0 + weight * c0 * e0, xe1 + weight * c1 * e1, xe2 + weight * c2 * e2
                xx0, xx1, xx2 = xx0 + weight * c0 * c0, xx1 + weight * c1 * c1, xx2 + weight * c2 * c2
                behind += cover * (loss - behind)
            total += behind
        layers[row] = _EMPTY
    sums[0, 0], sums[0, 1], sums[0, 2], sums[1, 0], sums[1, 1], sums[1, 2] = xe0, xe1, xe2, xx0, xx1, xx2
    return total


@kernel
def _turn_back(gradients: np.ndarray, pose: np.ndarray) -> None:
    back = pose[:3, :3].T.copy()
    for i in range(len(gradients)):
        for k in (POSITION, NORMAL):
            gradients[i, k], gradients[i, k + 1], gradients[i, k + 2] = _turned(back, gradients, i, k)


@kernel
def _turned(pose: np.ndarray, table: np.ndarray, row: int, column: int) -> tuple[float, float, float]:
    return turned(pose, (table[row, column], table[row, column + 1], table[row, column + 2]))
