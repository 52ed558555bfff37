"""A wall's orthophoto: each pixel is a blend of the few photos that show it best."""

import cv2
import numpy as np

from cairn_core.geometry import Pose, invert
from cairn_core.jit import kernel
from cairn_export.source import Source
from cairn_export.surface.exposure import even_out
from cairn_export.surface.rasters import between
from cairn_export.surface.terrain import NODE_PX, Terrain, in_shadow, sort_surfels
from cairn_export.surface.views import View, load_photo, survey
from cairn_render.raster import Lens, lens_of, turned

BLANK = 128  # the grey of what no photo shows

_BLEED_PX, _BORROW_PX = 6, 25
_BEST = 4  # views are chosen at the nodes, and fade from one node to the next
_SPARE = 9  # beside a step, where the best may all be blocked, so many views stand by
_FAINT = 0.01  # the weight of one that stands by
_NEGLIGIBLE = 0.02  # of the weight that a pixel has
_BLOCKED = 1e-4  # a view that is blocked still serves if there is no other


def paint(
    source: Source, wall_from_map: Pose, heights_m: np.ndarray, pixel_m: float, distance_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """RGB for `heights_m`, whose rows run up from the wall's origin; and a mask of what photos show."""
    sums, shown = np.zeros((*heights_m.shape, 4), np.float32), np.zeros(heights_m.shape, bool)
    if np.isnan(heights_m).all():
        return sums[..., :3].astype(np.uint8), shown
    terrain = Terrain.of(heights_m, pixel_m)
    obstacles, node_rgb = sort_surfels(terrain, source.surfels, wall_from_map, distance_m)
    if views := survey(source, wall_from_map, terrain, obstacles, distance_m):
        gains, vignette, agreement = even_out(views, node_rgb)
        stepped = terrain.tops_m > cv2.erode(terrain.nodes_m[..., 2].copy(), np.ones((3, 3))) + 6 * pixel_m
        # A photo that is much finer than the elevation would alias.
        shrink = 1.5 * distance_m / source.camera.pinhole.fx / pixel_m
        for view, gain, weights in zip(
            views, gains, _weights(views, agreement, stepped.ravel()), strict=True
        ):
            if weights.any():
                at_nodes = np.zeros(stepped.shape, np.float32)
                at_nodes.flat[view.nodes] = weights
                photo = load_photo(source, view.keyframe, shrink)
                camera = (
                    view.camera_from_wall,
                    invert(view.camera_from_wall)[:3, 3].copy(),
                    lens_of(photo.view),
                )
                images = photo.rgb, photo.sources, photo.trust, view.nearest_m.astype(np.float32)
                _add(terrain, at_nodes, camera, images, gain, vignette, sums, shown)
    sums[..., :3] /= sums[..., 3:] + np.float32(1e-30)
    rgb, blank = cv2.convertScaleAbs(sums)[..., :3].copy(), sums[..., 3] == 0
    _borrow(rgb, heights_m, shown, 2 * pixel_m)
    for _ in range(_BLEED_PX):  # so that no fringe shows where a renderer filters the texture
        rim = blank & ~cv2.erode(blank.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        cv2.copyTo(cv2.dilate(rgb, np.ones((3, 3), np.uint8)), rim.view(np.uint8), rgb)
        blank &= ~rim
    rgb[blank] = BLANK
    return rgb, shown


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
    terrain: Terrain,
    at_nodes: np.ndarray,
    camera: tuple[Pose, np.ndarray, Lens],
    images: tuple,
    gain: np.ndarray,
    vignette: float,
    sums: np.ndarray,
    shown: np.ndarray,
) -> None:
    (pose, eye_m, lens), (rgb, sources, trust, nearest_m) = camera, images
    (height, width), heights_m, pixel_m = trust.shape, terrain.heights_m, terrain.pixel_m
    source_columns, source_rows = sources[0], sources[1]
    for row in range(len(heights_m)):
        below, above, share = at_nodes[row // NODE_PX], at_nodes[row // NODE_PX + 1], row % NODE_PX / NODE_PX
        for node in range(len(below) - 1):
            left = below[node] + share * (above[node] - below[node])
            right = below[node + 1] + share * (above[node + 1] - below[node + 1])
            if left + right == 0:
                continue
            for column in range(node * NODE_PX, min((node + 1) * NODE_PX, heights_m.shape[1])):
                point = (column + 0.5) * pixel_m, (row + 0.5) * pixel_m, np.float64(heights_m[row, column])
                x, y, z = turned(pose, point)
                z += pose[2, 3]
                u, v = lens[0] * (x + pose[0, 3]) / z + lens[2], lens[1] * (y + pose[1, 3]) / z + lens[3]
                if not (z > 0 and 0 <= u < width - 1 and 0 <= v < height - 1):
                    continue
                weight = (left + (right - left) * (column / NODE_PX - node)) * trust[
                    int(v + 0.5), int(u + 0.5)
                ]
                if weight <= _NEGLIGIBLE * sums[row, column, 3]:
                    continue
                across, down = (u + 0.5) / width, (v + 0.5) / height
                obstacle_m = nearest_m[int(down * len(nearest_m)), int(across * nearest_m.shape[1])]
                if obstacle_m < z or in_shadow(terrain, row, column, eye_m):
                    weight *= _BLOCKED
                else:
                    shown[row, column] = True
                red, green, blue = _cubic(rgb, between(source_columns, u, v), between(source_rows, u, v))
                lift = weight * np.exp(2 * vignette * ((across - 0.5) ** 2 + (down - 0.5) ** 2))
                sums[row, column, 0] += lift * gain[0] * max(red, 0.0)
                sums[row, column, 1] += lift * gain[1] * max(green, 0.0)
                sums[row, column, 2] += lift * gain[2] * max(blue, 0.0)
                sums[row, column, 3] += weight


@kernel
def _borrow(rgb: np.ndarray, heights_m: np.ndarray, shown: np.ndarray, step_m: float) -> None:
    """What every photo has behind a jamb or a ledge takes the nearest colour of its own face, not theirs."""
    for row in range(len(shown)):
        for column in range(shown.shape[1]):
            if shown[row, column] or np.isnan(heights_m[row, column]):
                continue
            reach = _BORROW_PX
            for up, across in ((0, 1), (0, -1), (1, 0), (-1, 0)):
                run = 0
                for count in range(1, reach):
                    y, x = row + up * count, column + across * count
                    inside = 0 <= y < len(shown) and 0 <= x < shown.shape[1]
                    if not (inside and abs(heights_m[y, x] - heights_m[y - up, x - across]) < step_m):
                        break
                    run = run + 1 if shown[y, x] else 0
                    if run == 3:  # the first are tinged by what hides the rest
                        for channel in range(3):
                            rgb[row, column, channel] = rgb[y, x, channel]
                        reach = count
                        break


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
