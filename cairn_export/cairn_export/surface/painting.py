"""A wall's orthophoto: each pixel is a blend of the few photos that show it best."""

import cv2
import numpy as np

from cairn_core.geometry import Pose, invert
from cairn_core.jit import kernel
from cairn_export.source import Source
from cairn_export.surface.exposure import even_out
from cairn_export.surface.photos import load_photo
from cairn_export.surface.terrain import NODE_PX, Eye, Terrain, ceiling_m, in_shadow, sort_surfels
from cairn_export.surface.views import View, survey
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
    if not np.isnan(heights_m).all():
        _blend(source, wall_from_map, Terrain.of(heights_m, pixel_m), distance_m, sums, shown)
    blank = sums[..., 3] == 0
    sums /= sums[..., 3:] + np.float32(1e-30)
    rgb = cv2.cvtColor(cv2.convertScaleAbs(sums), cv2.COLOR_RGBA2RGB)
    _borrow(rgb, heights_m, shown, 2 * pixel_m)
    for _ in range(_BLEED_PX):  # so that no fringe shows where a renderer filters the texture
        rim = blank & ~cv2.erode(blank.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        cv2.copyTo(cv2.dilate(rgb, np.ones((3, 3), np.uint8)), rim.view(np.uint8), rgb)
        blank &= ~rim
    rgb[blank] = BLANK
    return rgb, shown


def _blend(
    source: Source,
    wall_from_map: Pose,
    terrain: Terrain,
    distance_m: float,
    sums: np.ndarray,
    shown: np.ndarray,
) -> None:
    """Adds each pixel's weighted colours, and then their weights, to `sums`."""
    obstacles, node_rgb = sort_surfels(terrain, source.surfels, wall_from_map, distance_m)
    if not (views := survey(source, wall_from_map, terrain, obstacles, distance_m)):
        return
    gains, vignette, agreement = even_out(views, node_rgb)
    stepped = terrain.tops_m > terrain.bottoms_m + 6 * terrain.pixel_m
    for view, gain, weights in zip(views, gains, _weights(views, agreement, stepped.ravel()), strict=True):
        if not weights.any():
            continue
        at_nodes = np.zeros(stepped.shape, np.float32)
        at_nodes.flat[view.nodes] = weights
        photo = load_photo(source, view.keyframe, distance_m / terrain.pixel_m)
        camera = view.camera_from_wall, tuple(invert(view.camera_from_wall)[:3, 3]), lens_of(photo.view)
        images = photo.trust, view.nearest_m.astype(np.float32)
        places, pixels, shares = _sightings(terrain, at_nodes, camera, images, sums, shown)
        by_row, by_column = (
            np.exp(2 * vignette * np.linspace(-0.5, 0.5, side) ** 2) for side in photo.trust.shape
        )
        _add(places, pixels, shares, photo.colours(pixels), gain, by_row, by_column, sums.reshape(-1, 4))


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
def _sightings(
    terrain: Terrain,
    at_nodes: np.ndarray,
    camera: tuple[Pose, Eye, Lens],
    images: tuple[np.ndarray, np.ndarray],
    sums: np.ndarray,
    shown: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The elevation's pixels that a view adds to, as flat indices; where it has them; and their weights."""
    (pose, eye_m, lens), (trust, nearest_m) = camera, images
    (height, width), heights_m, pixel_m = trust.shape, terrain.heights_m, terrain.pixel_m
    tiles = np.argwhere(at_nodes[:-1, :-1] + at_nodes[:-1, 1:] + at_nodes[1:, :-1] + at_nodes[1:, 1:] > 0)
    most, count = len(tiles) * NODE_PX**2, 0
    places = np.empty(most, np.uint32)
    pixels = np.empty((most, 2), np.float32)
    weights = np.empty(most, np.float32)
    for tile in range(len(tiles)):
        j, i = tiles[tile, 0], tiles[tile, 1]
        below_m = ceiling_m(terrain, j, i, eye_m)
        for row in range(j * NODE_PX, min((j + 1) * NODE_PX, len(heights_m))):
            left = at_nodes[j, i] + (row / NODE_PX - j) * (at_nodes[j + 1, i] - at_nodes[j, i])
            right = at_nodes[j, i + 1] + (row / NODE_PX - j) * (at_nodes[j + 1, i + 1] - at_nodes[j, i + 1])
            for column in range(i * NODE_PX, min((i + 1) * NODE_PX, heights_m.shape[1])):
                at = np.uint64(row), np.uint64(column)
                x, y, z = turned(
                    pose, ((column + 0.5) * pixel_m, (row + 0.5) * pixel_m, np.float64(heights_m[at]))
                )
                z += pose[2, 3]
                u, v = lens[0] * (x + pose[0, 3]) / z + lens[2], lens[1] * (y + pose[1, 3]) / z + lens[3]
                if not (z > 0 and 0 <= u < width - 1 and 0 <= v < height - 1):
                    continue
                weight = left + (right - left) * (column / NODE_PX - i)
                weight *= trust[np.uint32(v + 0.5), np.uint32(u + 0.5)]
                if weight <= _NEGLIGIBLE * sums[at[0], at[1], 3]:
                    continue
                across, down = (u + 0.5) / width * nearest_m.shape[1], (v + 0.5) / height * len(nearest_m)
                obstacle_m = nearest_m[np.uint32(down), np.uint32(across)]
                if obstacle_m < z or in_shadow(heights_m, pixel_m, row, column, eye_m, below_m):
                    weight *= _BLOCKED
                else:
                    shown[at] = True
                places[count], weights[count] = row * heights_m.shape[1] + column, weight
                pixels[count, 0], pixels[count, 1] = u, v
                count += 1
    return places[:count], pixels[:count], weights[:count]


@kernel
def _add(
    places: np.ndarray,
    pixels: np.ndarray,
    weights: np.ndarray,
    rgb: np.ndarray,
    gain: np.ndarray,
    row_lifts: np.ndarray,
    column_lifts: np.ndarray,
    sums: np.ndarray,
) -> None:
    """The two lifts together undo the vignette."""
    for i in range(len(places)):
        lift = weights[i] * column_lifts[np.uint32(pixels[i, 0])] * row_lifts[np.uint32(pixels[i, 1])]
        for channel in range(3):
            sums[places[i], channel] += lift * gain[channel] * rgb[i, channel]
        sums[places[i], 3] += weights[i]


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
