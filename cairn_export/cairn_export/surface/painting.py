"""A wall's orthophoto: each pixel is a blend of the few photos that show it best."""

import cv2
import numpy as np

from cairn_core.geometry import Pose
from cairn_core.jit import kernel
from cairn_export.source import Source
from cairn_export.surface.exposure import even_out
from cairn_export.surface.rasters import between, nearest
from cairn_export.surface.views import HIDDEN_BY, View, load_photo, survey
from cairn_render.raster import Lens, lens_of, turned

_NODE_PX = 16  # views are chosen at nodes this far apart, and fade from one node to the next
_BEST = 4
_SPARE = 9  # beside a step, where the best may all be blocked, so many views stand by
_FAINT = 0.01  # the weight of one that stands by
_BLOCKED = 1e-4  # a view that is blocked still serves if there is no other


def paint(
    source: Source, wall_from_map: Pose, heights_m: np.ndarray, pixel_m: float, distance_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """RGB for `heights_m`, whose rows run up from the wall's origin; and a mask of what photos show."""
    sums, shown = np.zeros((*heights_m.shape, 4), np.float32), np.zeros(heights_m.shape, bool)
    if np.isnan(heights_m).all():
        return sums[..., :3].astype(np.uint8), shown
    rows, columns = (np.arange(0, side + _NODE_PX, _NODE_PX) for side in heights_m.shape)
    node_heights_m = nearest(heights_m)[
        np.ix_(rows.clip(max=len(heights_m) - 1), columns.clip(max=heights_m.shape[1] - 1))
    ]
    nodes_m = np.stack([*np.meshgrid((columns + 0.5) * pixel_m, (rows + 0.5) * pixel_m), node_heights_m], -1)
    if views := survey(source, wall_from_map, nodes_m.reshape(-1, 3), distance_m):
        gains, vignette, agreement = even_out(views, node_heights_m.size)
        stepped = (
            cv2.morphologyEx(node_heights_m, cv2.MORPH_GRADIENT, np.ones((3, 3))) > HIDDEN_BY * distance_m
        )
        # A photo that is much finer than the elevation would alias.
        shrink = 1.5 * distance_m / source.camera.pinhole.fx / pixel_m
        for view, gain, weights in zip(
            views, gains, _weights(views, agreement, stepped.ravel()), strict=True
        ):
            if weights.any():
                at_nodes = np.zeros(node_heights_m.shape, np.float32)
                at_nodes.flat[view.nodes] = weights
                photo = load_photo(source, view.keyframe, shrink)
                camera = view.camera_from_wall @ np.diag([pixel_m, pixel_m, 1, 1])
                images = photo.rgb, photo.sources, photo.trust, view.nearest_m.astype(np.float32)
                _add(heights_m, at_nodes, camera, lens_of(photo.view), images, gain, vignette, sums, shown)
    sums[..., :3] /= sums[..., 3:] + np.float32(1e-30)
    rgb, blank = cv2.convertScaleAbs(sums)[..., :3], sums[..., 3] == 0
    if not blank.all():  # so that no dark fringe bleeds in where a renderer filters the texture
        numbers = np.where(blank, np.nan, rgb @ np.array([65536, 256, 1], np.float32))
        rgb[blank] = nearest(numbers.astype(np.float32))[blank].astype(int)[:, None] >> (16, 8, 0) & 255
    return np.ascontiguousarray(rgb), shown


def _weights(views: list[View], agreement: np.ndarray, stepped: np.ndarray) -> list[np.ndarray]:
    """For each view's nodes. A view's weight falls to 0 as it drops out of the best, so there is no seam."""
    nodes = np.concatenate([view.nodes for view in views])
    worth = agreement * np.concatenate([view.worth * np.where(view.clear, 1, _FAINT) for view in views])
    order = np.lexsort((-worth, nodes))
    ranks = np.empty(len(order), int)
    ranks[order] = np.arange(len(order)) - np.searchsorted(nodes[order], nodes[order])
    bar = np.zeros(len(stepped))
    bar[nodes[ranks == _BEST]] = worth[ranks == _BEST]
    weights = np.maximum(worth - 0.98 * bar[nodes], 0) * (ranks <= _BEST)
    weights /= np.bincount(nodes, weights)[nodes] + 1e-30
    weights += _FAINT * np.minimum(worth, 1) * (stepped[nodes] & (ranks < _SPARE))
    return np.split(weights, np.cumsum([len(view.nodes) for view in views])[:-1])


@kernel
def _add(
    heights_m: np.ndarray,
    at_nodes: np.ndarray,
    camera: np.ndarray,  # takes column, row and height
    lens: Lens,
    images: tuple,
    gain: np.ndarray,
    vignette: float,
    sums: np.ndarray,
    shown: np.ndarray,
) -> None:
    rgb, sources, trust, nearest_m = images
    height, width = trust.shape
    for node_row in range(at_nodes.shape[0] - 1):
        for node_column in range(at_nodes.shape[1] - 1):
            corners = at_nodes[node_row : node_row + 2, node_column : node_column + 2]
            if corners[0, 0] + corners[0, 1] + corners[1, 0] + corners[1, 1] == 0:
                continue
            for row in range(node_row * _NODE_PX, min((node_row + 1) * _NODE_PX, len(heights_m))):
                for column in range(
                    node_column * _NODE_PX, min((node_column + 1) * _NODE_PX, heights_m.shape[1])
                ):
                    x, y, z = turned(camera, (column + 0.5, row + 0.5, np.float64(heights_m[row, column])))
                    z += camera[2, 3]
                    u, v = (
                        lens[0] * (x + camera[0, 3]) / z + lens[2],
                        lens[1] * (y + camera[1, 3]) / z + lens[3],
                    )
                    if not (z > 0 and 0 <= u < width - 1 and 0 <= v < height - 1):
                        continue
                    weight = between(corners, column / _NODE_PX - node_column, row / _NODE_PX - node_row)
                    weight *= trust[int(v + 0.5), int(u + 0.5)]
                    across, down = (u + 0.5) / width, (v + 0.5) / height
                    if nearest_m[int(down * len(nearest_m)), int(across * nearest_m.shape[1])] < z * (
                        1 - HIDDEN_BY
                    ):
                        weight *= _BLOCKED
                    elif weight > 0:
                        shown[row, column] = True
                    if weight > 1e-3 * sums[row, column, 3]:
                        red, green, blue = _cubic(rgb, between(sources[0], u, v), between(sources[1], u, v))
                        lift = weight * np.exp(2 * vignette * ((across - 0.5) ** 2 + (down - 0.5) ** 2))
                        sums[row, column, 0] += lift * gain[0] * max(red, 0.0)
                        sums[row, column, 1] += lift * gain[1] * max(green, 0.0)
                        sums[row, column, 2] += lift * gain[2] * max(blue, 0.0)
                        sums[row, column, 3] += weight


@kernel
def _cubic(rgb: np.ndarray, u: float, v: float) -> tuple[float, float, float]:
    column, row = min(max(int(u), 1), rgb.shape[1] - 3), min(max(int(v), 1), rgb.shape[0] - 3)
    across, down = _taps(min(max(u - column, 0.0), 1.0)), _taps(min(max(v - row, 0.0), 1.0))
    red = green = blue = 0.0
    for j in range(4):
        for i in range(4):
            y, x, tap = np.uint64(row + j - 1), np.uint64(column + i - 1), across[i] * down[j]
            red, green, blue = red + tap * rgb[y, x, 0], green + tap * rgb[y, x, 1], blue + tap * rgb[y, x, 2]
    return red, green, blue


@kernel
def _taps(t: float) -> tuple[float, float, float, float]:
    """Keys' cubic with a = -0.75, whose slight sharpening makes up for the blending."""
    s = 1 - t
    return -0.75 * t * s * s, 1 + t * t * (1.25 * t - 2.25), 1 + s * s * (1.25 * s - 2.25), -0.75 * s * t * t
