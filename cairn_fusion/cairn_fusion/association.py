"""Projective association: each surfel in view meets the sample on its pixel."""

import math
from typing import Any

import numpy as np

from cairn_core.jit import kernel
from cairn_core.surfels import MAX_CREDIT, MISS
from cairn_fusion.kernels import (
    COARSE,
    DISPLACED,
    SAME_FACE,
    Gate,
    Vector,
    absorb,
    apart_squared,
    claim,
    dot,
    gate_of,
    pixel_of,
    placed,
    projected,
    scaled,
    stretch_to,
)
from cairn_render.raster import MIN_RADIUS_PX, Lens, turned

_PEER_RADII_PX = (0.45, 2.4)  # outside these, surfel and frame show the surface in different detail
_SHADOW_GATES = 2.0  # a parallel surfel this close behind the surface is its double
_SPREAD = 1.4  # in radii, what a settled surfel explains; with less, every pass finds new chinks to fill
_PROVEN_VIEWS = 10  # from then on, a frame that measures nothing there says nothing against a surfel
_MIN_COSINE = 0.3  # nor does one that sees it more aslant than this
_PINHOLE_PX = 6  # or one that measures all round it at this distance
_OTHER_COLOUR = 24  # in any channel
_CLEARANCE = 0.03  # as a share of its range, how far a surfel must stand out of a hole to be in its way


@kernel
def associate(
    surfels: np.ndarray,
    pose: np.ndarray,
    lens: Lens,
    samples: np.ndarray,
    gate: Gate,
    displaced: bool,
    claims: np.ndarray,
    explained: np.ndarray,
) -> tuple[int, int]:
    """Update the surfels in place, those that stay first. Returns how many stay, and how many were judged.

    From one call to the next, `claims` (H, W, 3) keeps where the surfel lies that matched each pixel, and
    `explained` which samples have a surfel. A black pixel is the airframe, or beyond the lens: it tells
    nothing.
    """
    kept = judged = 0
    for i in range(len(surfels)):
        surfel, stays = surfels[i], True
        point = placed(surfel, pose)
        inside, row, column = pixel_of(point, lens, samples.shape)
        if inside:
            sample, normal = samples[row, column], turned(pose, surfel.normal)
            range_m, radius_px = math.sqrt(dot(point, point)), lens[0] * surfel.radius_m / point[2]
            stretch, gate_m = stretch_to(sample, point), gate_of(gate, surfel, sample, range_m)
            gap_m, facing, doubt = stretch * range_m, dot(sample.normal, normal), 0
            # A peer takes a dot's room, so that a reveal, whose disks are wide, is filled as densely.
            room_m = MIN_RADIUS_PX * point[2] / lens[0] if radius_px < _PEER_RADII_PX[1] else surfel.radius_m

            if radius_px < _PEER_RADII_PX[0]:  # a frame from afar would blur it, and cannot see a railing
                if sample.views and abs(gap_m) < gate_m + sample.radius_m and surfel.views > 1:
                    explained[row, column] = True
            elif sample.views == 0:
                doubt = _doubt_in_hole(surfel, point, normal, samples, int(row), int(column))
            elif _gives_way(surfel, sample, radius_px, gap_m, gate_m, facing):
                if surfel.views > 1:
                    _bequeath(samples, int(row), int(column), int(min(radius_px, 16.0)), point[2], gate_m)
                stays = False
            elif abs(gap_m) < gate_m and facing > SAME_FACE:
                on_sample = scaled(point, 1 + stretch)
                stays = claim(claims[row, column], on_sample, min(room_m, surfel.radius_m))
                if stays:
                    spread = _confirm(surfel, sample, pose, scaled(point, stretch))
                    _explain(explained, samples, on_sample, spread * room_m, lens)
                    explained[row, column] = True
                    judged += 1
            elif gap_m > gate_m:
                clear = _all_beyond(samples, int(row), int(column), point[2] * (1 + gate_m / range_m))
                doubt = MISS if clear else 0
            else:
                if gap_m > -gate_m and facing > 0 and surfel.views > 1:  # most likely a noisy normal
                    _explain(explained, samples, point, _SPREAD * room_m, lens)
                reach_m = DISPLACED * range_m if displaced else _SHADOW_GATES * gate_m
                doubled = gap_m > -reach_m and facing > SAME_FACE
                doubt = MISS if doubled else MISS // 2 * (surfel.views == 1)
            if doubt:
                surfel.misses += doubt
                stays = surfel.misses <= MISS * min(surfel.views, MAX_CREDIT)
                judged += 1
        if stays:
            if kept < i:
                surfels[kept] = surfel
            kept += 1
    return kept, judged


@kernel
def _confirm(surfel: Any, sample: Any, pose: np.ndarray, step: Vector) -> float:
    """Returns how many times its room the surfel now explains."""
    if surfel.views >= MAX_CREDIT:
        surfel.misses = max(surfel.misses - MISS, 0)
    absorb(surfel, sample, pose, step)
    return _SPREAD if surfel.views >= MAX_CREDIT else 1.0


@kernel
def _doubt_in_hole(
    surfel: Any, point: Vector, normal: Vector, samples: np.ndarray, row: int, column: int
) -> int:
    """The misses for a surfel on a pixel that has no depth."""
    if _unseen(surfel, samples, row, column, point[2]):
        return MISS
    if surfel.views < _PROVEN_VIEWS and -dot(normal, point) > _MIN_COSINE * math.sqrt(dot(point, point)):
        return 1 if samples[row, column].rgb[1] and _wide_hole(samples, row, column) else 0
    return 0


@kernel
def _gives_way(
    surfel: Any, sample: Any, radius_px: float, gap_m: float, gate_m: float, facing: float
) -> bool:
    """Whether a closer look replaces it. Much closer, it may be a whole corner rounded off."""
    if not (surfel.radius_m > COARSE * sample.radius_m and sample.sigma_m < 2 * surfel.sigma_m):
        return False
    if radius_px > _PEER_RADII_PX[1]:
        return abs(gap_m) < gate_m + 2 * surfel.radius_m and facing > -SAME_FACE
    return abs(gap_m) < gate_m and facing > SAME_FACE


@kernel
def _explain(explained: np.ndarray, samples: np.ndarray, point: Vector, radius_m: float, lens: Lens) -> None:
    """Mark the samples within that radius in space: next to the point in the image may be a reveal."""
    u, v = projected(point, lens)
    reach = max(int(min(lens[0] * radius_m / point[2], 16.0) - 0.25), 0)
    top, left = int(v + 1) - 1 - reach, int(u + 1) - 1 - reach
    for r in range(max(top, 0), min(top + 2 + 2 * reach, samples.shape[0])):
        for c in range(max(left, 0), min(left + 2 + 2 * reach, samples.shape[1])):
            at = np.uint32(r), np.uint32(c)
            explained[at] |= apart_squared(samples[at].position_m, point) < radius_m * radius_m


@kernel
def _all_beyond(samples: np.ndarray, row: int, column: int, depth_m: float) -> bool:
    """Whether the pixels round about see past that depth too, so that it is not an outline's jitter."""
    for r in range(max(row - 1, 0), min(row + 2, samples.shape[0])):
        for c in range(max(column - 1, 0), min(column + 2, samples.shape[1])):
            if 0 < samples[r, c].position_m[2] < depth_m:
                return False
    return True


@kernel
def _wide_hole(samples: np.ndarray, row: int, column: int) -> bool:
    above, below = max(row - _PINHOLE_PX, 0), min(row + _PINHOLE_PX, samples.shape[0] - 1)
    left, right = max(column - _PINHOLE_PX, 0), min(column + _PINHOLE_PX, samples.shape[1] - 1)
    upright = min(samples[above, column].views, samples[below, column].views)
    return min(upright, samples[row, left].views, samples[row, right].views) == 0


@kernel
def _unseen(surfel: Any, samples: np.ndarray, row: int, column: int, depth_m: float) -> bool:
    """Whether the photo shows the sky, glass or a blank wall where this surfel should hide it.

    Another colour alone may be a shadow or a propeller, so the surfel must also stand before the hole's rim.
    """
    height, width = samples.shape
    for r in range(max(row - 1, 0), min(row + 2, height)):
        for c in range(max(column - 1, 0), min(column + 2, width)):
            rgb, change = samples[r, c].rgb, 0.0
            for k in range(3):
                change = max(change, abs(float(rgb[k]) - float(surfel.rgb[k])))
            if change < _OTHER_COLOUR or rgb[1] == 0:
                return False
    rims = 0
    for down, across in ((1, 0), (0, 1), (0, -1), (-1, 0)):
        r, c = row, column
        while 0 <= r < height and 0 <= c < width and samples[r, c].views == 0:
            r, c = r + down, c + across
        if 0 <= r < height and 0 <= c < width:
            if samples[r, c].position_m[2] < (1 + _CLEARANCE) * depth_m:
                return False
            rims += 1
    return rims > 0


@kernel
def _bequeath(samples: np.ndarray, row: int, column: int, reach: int, depth_m: float, gate_m: float) -> None:
    """Let a coarse surfel vouch for the samples that replace it, so that the map never blinks."""
    for r in range(max(row - reach, 0), min(row + reach + 1, samples.shape[0])):
        for c in range(max(column - reach, 0), min(column + reach + 1, samples.shape[1])):
            if samples[r, c].views and abs(samples[r, c].position_m[2] - depth_m) < gate_m:
                samples[r, c].views = 2
