"""Patches that a loop closure or a join has laid over each other become one wall."""

import math

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import invert
from cairn_core.jit import kernel
from cairn_core.records import KeyframePoses
from cairn_core.surfels import fit_to_show, select
from cairn_fusion.kernels import (
    COARSE,
    DISPLACED,
    SAME_FACE,
    Gate,
    Vector,
    absorb,
    apart_squared,
    dot,
    gate_of,
    height_m,
    pixel_of,
    placed,
    scaled,
    shifted,
)
from cairn_fusion.layer import Layer
from cairn_render.raster import Canvas, Lens, lens_of, turned

_SLIP = 0.004  # as a share of their depth; patches that move less against each other stay within the gate
_MAX_TANGENT = 1.5  # of the half angle of a patch's picture
_MAX_SIDE_PX = 640
_FOOT_RADII = 4.0
_IDENTITY = np.eye(4)
_MIN_DISPLACED = 500  # surfels; fewer may all be behind one pilaster

# How a surfel lies to the keeper on its pixel: outside the gate or inside, and then parallel or not.
_UNRELATED, _NEARBY, _PARALLEL, _WITHIN, _ABSORBED = range(5)


class Merger:
    """Finds the pairs of a layer's patches that have moved against each other, and works them off."""

    def __init__(self, layer: Layer, gate: Gate):
        self._layer, self._gate = layer, gate
        self._queue: dict[int, set[int]] = {}  # each patch, with those whose doubles it is to take over
        self._displaced: set[int] = set()  # found to be so since the queue was last empty
        self._absorbed = 0  # surfels, since then

    def notice(self, before: KeyframePoses, after: KeyframePoses) -> None:
        patches = self._layer.patches()
        old, new = before.map_from_camera[patches], after.map_from_camera[patches]
        was_in, is_in = before.segments[patches], after.segments[patches]
        if np.array_equal(old, new) and np.array_equal(was_in, is_in):
            return
        boxes = self._layer.boxes[patches]
        centres = np.concatenate([boxes.mean(1), np.ones((len(boxes), 1))], 1)[..., None]
        slips_m = _SLIP * np.linalg.norm(boxes.mean(1), axis=1)
        shifts_m = np.linalg.norm((new - old) @ centres, axis=(1, 2))
        for i in np.flatnonzero((shifts_m > slips_m / 2) | (was_in != is_in)):
            slid_m = np.linalg.norm((invert(new[i]) @ new - invert(old[i]) @ old) @ centres, axis=(1, 2))
            joined = was_in != was_in[i]
            for other in patches[(is_in == is_in[i]) & (joined | (slid_m > slips_m))].tolist():
                self._queue.setdefault(int(patches[i]), set()).add(other)
                self._queue.setdefault(other, set()).add(int(patches[i]))

    def step(self, poses: KeyframePoses) -> bool:
        """Let the oldest waiting patch take over its doubles: about one frame's work. False if none waits."""
        if not self._queue:
            self._displaced, self._absorbed = set(), 0
            return False
        patch = min(self._queue)
        others, layer = self._queue.pop(patch), self._layer
        if patch not in layer.surfels or not (shown := fit_to_show(layer.surfels[patch])).any():
            return True
        keepers = layer.surfels[patch]
        view = _view_of(select(keepers, shown))
        if not (rivals := [pair for pair in layer.in_view(patch, view, poses) if pair[0] in others]):
            return True
        canvas = Canvas(view)
        canvas.draw(keepers, _IDENTITY, shown)
        verdicts = [
            _take_over(keepers, canvas.index, lens_of(view), layer.surfels[other], pose, self._gate)
            for other, pose in rivals
        ]
        # Most of two patches cannot be parallel and apart unless they are one wall, still badly placed.
        # But beside others that fit, a patch may hold just the strips that were seen behind screens.
        counts = np.array([np.bincount(verdict, minlength=_ABSORBED + 1) for verdict in verdicts])
        displaced = counts[:, _PARALLEL] > 2 * counts[:, _ABSORBED]
        self._absorbed += counts[:, _ABSORBED].sum()
        if counts[displaced, _PARALLEL].sum() > max(_MIN_DISPLACED, self._absorbed / 2):
            self._displaced.update(
                other for (other, _), badly in zip(rivals, displaced, strict=True) if badly
            )
        for (other, _), verdict, badly in zip(rivals, verdicts, displaced, strict=True):
            if (gone := verdict >= (_NEARBY if badly and other in self._displaced else _WITHIN)).any():
                layer.put(other, select(layer.surfels[other], ~gone))
                layer.put(patch, keepers)
        return True


def _view_of(surfels: np.ndarray) -> Pinhole:
    """From the patch's own keyframe: all of it, with about a pixel for each surfel."""
    depths_m = np.maximum(surfels["position_m"][:, 2], 1e-3)
    tangents = np.clip(surfels["position_m"][:, :2].T / depths_m, -_MAX_TANGENT, _MAX_TANGENT, order="C")
    low, spans = tangents.min(1), np.ptp(tangents, axis=1)
    focal_px = 1 / max(float(np.median(surfels["radius_m"] / depths_m)), float(spans.max()) / _MAX_SIDE_PX)
    (width, height), (cx, cy) = (focal_px * spans).astype(int) + 3, 1 - focal_px * low
    return Pinhole(int(width), int(height), focal_px, focal_px, float(cx), float(cy))


@kernel
def _take_over(
    keepers: np.ndarray,
    index: np.ndarray,
    lens: Lens,
    surfels: np.ndarray,
    pose: np.ndarray,
    gate: Gate,
) -> np.ndarray:
    """A verdict on each surfel; the keepers, which `index` pictures, absorb their doubles."""
    verdicts = np.zeros(len(surfels), np.uint8)
    for i in range(len(surfels)):
        surfel = surfels[i]
        point, normal = placed(surfel, pose), turned(pose, surfel.normal)
        found, range_m = _keeper_of(point, normal, keepers, index, lens), math.sqrt(dot(point, point))
        if found < 0:
            continue
        keeper = keepers[found]
        facing, gap_m = dot(keeper.normal, normal), height_m(point, keeper)
        if keeper.radius_m > COARSE * surfel.radius_m or facing < 0:
            continue
        if abs(gap_m) > gate_of(gate, surfel, keeper, range_m) + surfel.radius_m:
            verdicts[i] = _PARALLEL if facing > SAME_FACE else _NEARBY
        elif facing > SAME_FACE:
            surfel.normal[0], surfel.normal[1], surfel.normal[2] = normal  # it goes, so its frame may change
            absorb(keeper, surfel, _IDENTITY, scaled(keeper.normal, gap_m))
            verdicts[i] = _ABSORBED
        else:
            verdicts[i] = _WITHIN
    return verdicts


@kernel
def _keeper_of(point: Vector, normal: Vector, keepers: np.ndarray, index: np.ndarray, lens: Lens) -> int:
    """The keeper straight above or below the point, or -1. Its own ray would pass that one by."""
    reach_m = DISPLACED * math.sqrt(dot(point, point))
    for probe in (0.0, -0.5, 0.5):
        inside, row, column = pixel_of(shifted(point, normal, probe * reach_m), lens, index.shape)
        if not inside or index[row, column] < 0:
            continue
        above_m = height_m(point, keepers[index[row, column]])
        foot = shifted(point, normal, -above_m)
        inside, row, column = pixel_of(foot, lens, index.shape)
        found = index[row, column]
        if inside and found >= 0 and abs(above_m) < reach_m:
            keeper = keepers[found]
            if apart_squared(foot, keeper.position_m) < (_FOOT_RADII * keeper.radius_m) ** 2:
                return found
    return -1
