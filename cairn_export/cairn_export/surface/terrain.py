"""A wall's heights at the elevation's pixels, a coarse grid of nodes, and what hides them from an eye.

The wall's own relief is tested on these heights, which are slimmer and straighter than its surfels.
"""

from typing import NamedTuple

import cv2
import numpy as np

from cairn_core.geometry import Pose, transform_points
from cairn_core.jit import kernel
from cairn_core.surfels import moved, select
from cairn_export.surface.rasters import nearest

NODE_PX = 16
Eye = tuple[float, float, float]  # in the wall's frame

_APART = 0.012  # of the viewing distance: what stands further before the relief is no part of it
_STRIDE_PX = 2.0


class Terrain(NamedTuple):
    pixel_m: float
    heights_m: np.ndarray  # (H, W) float32; NaN where unseen
    nodes_m: np.ndarray  # (rows, columns, 3) in the wall's frame
    tops_m: np.ndarray  # (rows, columns): the greatest height beside each node
    bottoms_m: np.ndarray  # and the least
    highest_m: float

    @staticmethod
    def of(heights_m: np.ndarray, pixel_m: float) -> "Terrain":
        rows, columns = (np.arange(0, side + NODE_PX, NODE_PX) for side in heights_m.shape)
        at = np.ix_(rows.clip(max=len(heights_m) - 1), columns.clip(max=heights_m.shape[1] - 1))
        filled_m, brush = nearest(heights_m), np.ones((2 * NODE_PX + 1,) * 2, np.uint8)
        nodes_m = np.dstack([*np.meshgrid((columns + 0.5) * pixel_m, (rows + 0.5) * pixel_m), filled_m[at]])
        tops_m, bottoms_m = (extreme(filled_m, brush)[at] for extreme in (cv2.dilate, cv2.erode))
        return Terrain(pixel_m, heights_m, nodes_m, tops_m, bottoms_m, float(tops_m.max()))


def sort_surfels(
    terrain: Terrain, surfels: np.ndarray, wall_from_map: Pose, distance_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Those that stand before the wall, such as a tree or another wing; and each node's colour, or 0."""
    x, y, z = transform_points(wall_from_map.astype(np.float32), surfels["position_m"]).T
    rows, columns = (np.rint(along / (terrain.pixel_m * NODE_PX)).astype(np.int32) for along in (y, x))
    nodes = np.ravel_multi_index((rows, columns), terrain.tops_m.shape, mode="clip")
    before = (z > terrain.tops_m.ravel()[nodes] + _APART * distance_m) & (y > _APART * distance_m)
    on_it = np.abs(z - terrain.nodes_m[..., 2].ravel()[nodes]) < _APART * distance_m
    nodes, rgb = nodes[on_it], surfels["rgb"][on_it]
    sums = np.column_stack([np.bincount(nodes, channel, terrain.tops_m.size) for channel in rgb.T])
    counts = np.bincount(nodes, minlength=terrain.tops_m.size)
    return moved(wall_from_map, select(surfels, before)), sums / np.maximum(counts, 1)[:, None]


@kernel
def ceiling_m(terrain: Terrain, node_row: int, node_column: int, eye_m: Eye) -> float:
    """The greatest height that may hide any of the tile above and right of a node from an eye."""
    tops_m, found_m = terrain.tops_m, -np.inf
    x, y, z_m = node_column + 0.5, node_row + 0.5, float(terrain.bottoms_m[node_row, node_column])
    across, up = eye_m[0] / (terrain.pixel_m * NODE_PX) - x, eye_m[1] / (terrain.pixel_m * NODE_PX) - y
    share = 1 / max(abs(across), abs(up), 1.0)
    rise_m = (eye_m[2] - z_m) * share
    z_m -= rise_m  # a pixel's own ray may be a tile ahead
    while (
        rise_m > 0 and z_m < terrain.highest_m and 0 <= x < tops_m.shape[1] - 1 and 0 <= y < len(tops_m) - 1
    ):
        row, column = int(y), int(x)
        top_m = max(
            tops_m[row, column], tops_m[row, column + 1], tops_m[row + 1, column], tops_m[row + 1, column + 1]
        )
        if top_m > z_m:
            found_m = max(found_m, top_m)
        x, y, z_m = x + across * share, y + up * share, z_m + rise_m
    return found_m


@kernel
def in_shadow(
    heights_m: np.ndarray, pixel_m: float, row: int, column: int, eye_m: Eye, below_m: float
) -> bool:
    """Whether the relief hides a pixel from an eye. `below_m` is its tile's ceiling.

    Given a whole Terrain, numba would spend more on counting references than on the ray.
    """
    height_m = heights_m[np.uint64(row), np.uint64(column)]
    across, up = eye_m[0] / pixel_m - column - 0.5, eye_m[1] / pixel_m - row - 0.5
    share = _STRIDE_PX / max(abs(across), abs(up), _STRIDE_PX)
    x, y, z_m, rise_m = column + 0.5, row + 0.5, height_m + 2 * pixel_m, (eye_m[2] - height_m) * share
    x, y = x + across * share, y + up * share  # a photo's blur carries an edge's colour beyond it
    while z_m < below_m and rise_m > 0:
        x, y, z_m = x + across * share, y + up * share, z_m + rise_m
        if not (0 <= x < heights_m.shape[1] and 0 <= y < len(heights_m)):
            break
        if heights_m[np.uint32(y), np.uint32(x)] > z_m:
            return True
    return False


@kernel
def nodes_in_shadow(terrain: Terrain, nodes: np.ndarray, eye_m: Eye) -> np.ndarray:
    hidden, (height, width) = np.zeros(len(nodes), np.bool_), terrain.heights_m.shape
    for i, node in enumerate(nodes):
        row, column = divmod(node, terrain.tops_m.shape[1])
        row, column = min(row * NODE_PX, height - 1), min(column * NODE_PX, width - 1)
        below_m = ceiling_m(terrain, row // NODE_PX, column // NODE_PX, eye_m)
        hidden[i] = in_shadow(terrain.heights_m, terrain.pixel_m, row, column, eye_m, below_m)
    return hidden
