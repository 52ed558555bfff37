"""Projective association: each surfel in view meets the sample on its pixel."""

import math
from typing import Any

import numpy as np

from cairn_core.jit import kernel
from cairn_core.surfels import MAX_CREDIT
from cairn_render.raster import NEAR_M, turned

# What a frame makes of a surfel.
UNSEEN, DOUBTED, MATCHED, DROPPED = range(4)

_SAME_FACE = 0.6  # the cosine between normals; a lower bound melts a window's reveal into its wall
COARSE = 1.6  # a surfel this many times as wide as its sample gives way to it
_PEER_RADII_PX = (0.45, 2.4)  # outside these, surfel and frame show the surface in different detail
_BEST_GAIN = 0.45  # frames share photos and poses, so no number of them beats one by more than this
_CROWDED = 0.55  # in radii; of two surfels closer than this, the later is not needed
_SHADOW_GATES = 2.0  # a parallel surfel this close behind the surface is its double


@kernel
def associate(
    surfels: np.ndarray,
    pose: np.ndarray,
    samples: np.ndarray,
    nearest_m: np.ndarray,
    lens: tuple[float, float, float, float],
    gate_sigmas: float,
    drift: float,
    claims: np.ndarray,
) -> np.ndarray:
    """Update the surfels in place and return a verdict on each. `pose` is camera_from_surfels.

    `nearest_m` is the least depth round each pixel. `claims` (H, W, 3) keeps, from one call to the next,
    where the surfel lies that matched each pixel. Samples that replace a coarse surfel inherit a view.
    """
    verdicts = np.zeros(len(surfels), np.uint8)
    for i in range(len(surfels)):
        surfel = surfels[i]
        x, y, z, row, column = pixel_of(surfel, pose, lens, samples.shape)
        if row < 0:
            continue
        sample = samples[row, column]
        if sample.views == 0:
            continue

        # To the sample's plane along the surfel's own ray, which is up to half a pixel off the sample's.
        q, m, (nx, ny, nz) = sample.position_m, sample.normal, turned(pose, surfel.normal)
        stretch = (m[0] * q[0] + m[1] * q[1] + m[2] * q[2]) / (m[0] * x + m[1] * y + m[2] * z) - 1
        range_m, radius_px = math.sqrt(x * x + y * y + z * z), lens[0] * surfel.radius_m / z
        gate_m = gate_sigmas * math.sqrt(surfel.sigma_m**2 + sample.sigma_m**2) + drift * range_m
        gap_m, facing = stretch * range_m, m[0] * nx + m[1] * ny + m[2] * nz
        peers = _PEER_RADII_PX[0] < radius_px < _PEER_RADII_PX[1]

        if not (abs(gap_m) < gate_m and facing > (_SAME_FACE if peers else 0.0)):
            seen_through = (nearest_m[row, column] / z - 1) * range_m > gate_m
            doubled = -_SHADOW_GATES * gate_m < gap_m < 0 and facing > _SAME_FACE
            stray = gap_m < gate_m and surfel.views == 1
            # A frame from afar cannot resolve a railing, so it may not remove one.
            if (seen_through or doubled or stray) and radius_px > _PEER_RADII_PX[0]:
                surfel.misses += 1
                verdicts[i] = DROPPED if surfel.misses > min(surfel.views, MAX_CREDIT) else DOUBTED
        elif surfel.radius_m > COARSE * sample.radius_m and sample.sigma_m < 2 * surfel.sigma_m:
            _bequeath(samples, row, column, int(min(radius_px, 16.0)), z, gate_m)
            verdicts[i] = DROPPED
        elif not claim(
            claims[row, column], x + stretch * x, y + stretch * y, z + stretch * z, surfel.radius_m
        ):
            verdicts[i] = DROPPED
        else:
            merge(surfel, sample, pose, stretch * x, stretch * y, stretch * z)
            verdicts[i] = MATCHED
    return verdicts


@kernel
def pixel_of(
    surfel: Any, pose: np.ndarray, lens: tuple[float, float, float, float], shape: tuple[int, ...]
) -> tuple[float, float, float, int, int]:
    """Its place in the camera's frame, then its row and column; the row is -1 outside the image."""
    x, y, z = turned(pose, surfel.position_m)
    x, y, z = x + pose[0, 3], y + pose[1, 3], z + pose[2, 3]
    u, v = lens[0] * x / z + lens[2] + 0.5, lens[1] * y / z + lens[3] + 0.5
    if z > NEAR_M and 0 <= u < shape[1] and 0 <= v < shape[0]:
        return x, y, z, int(v), int(u)
    return x, y, z, -1, -1


@kernel
def claim(claimed: np.ndarray, x: float, y: float, z: float, radius_m: float) -> bool:
    """Take a pixel for the surfel at (x, y, z), unless another has taken it for the same place."""
    if (claimed[0] - x) ** 2 + (claimed[1] - y) ** 2 + (claimed[2] - z) ** 2 < (_CROWDED * radius_m) ** 2:
        return False
    claimed[0], claimed[1], claimed[2] = x, y, z
    return True


@kernel
def merge(surfel: Any, sample: Any, pose: np.ndarray, dx: float, dy: float, dz: float) -> None:
    """Average by inverse variance. (dx, dy, dz) leads from surfel to sample, in the camera's frame."""
    ours, theirs = surfel.sigma_m**2, sample.sigma_m**2
    share, n, m = ours / (ours + theirs), surfel.normal, sample.normal
    for k in range(3):
        surfel.position_m[k] += share * (pose[0, k] * dx + pose[1, k] * dy + pose[2, k] * dz)
        n[k] += share * (pose[0, k] * m[0] + pose[1, k] * m[1] + pose[2, k] * m[2] - n[k])
        surfel.rgb[k] = surfel.rgb[k] + share * (float(sample.rgb[k]) - surfel.rgb[k]) + 0.5
    unit = 1 / math.sqrt(n[0] * n[0] + n[1] * n[1] + n[2] * n[2])
    for k in range(3):
        n[k] *= unit
    surfel.sigma_m = math.sqrt(min(ours, max(share, _BEST_GAIN**2) * theirs))
    surfel.views = min(surfel.views + 1, 65535)
    surfel.misses = max(surfel.misses - 1, 0)


@kernel
def _bequeath(samples: np.ndarray, row: int, column: int, reach: int, depth_m: float, gate_m: float) -> None:
    """Let a coarse surfel vouch for the samples that replace it, so that the map never blinks."""
    for r in range(max(row - reach, 0), min(row + reach + 1, samples.shape[0])):
        for c in range(max(column - reach, 0), min(column + reach + 1, samples.shape[1])):
            if samples[r, c].views and abs(samples[r, c].position_m[2] - depth_m) < gate_m:
                samples[r, c].views = 2
