"""Projective association: each surfel in view meets the sample on its pixel."""

import math

import numpy as np

from cairn_core.jit import kernel
from cairn_render.raster import NEAR_M

# What a frame makes of a surfel.
UNSEEN, DOUBTED, MATCHED, DROPPED = range(4)

_COARSE = 1.6  # a surfel this many times as wide as its sample gives way to it
_BEST_GAIN = 0.35  # frames share photos and poses, so no number of them beats one by more than this
_MAX_CREDIT = 6  # misses that remove any surfel, however often it was seen before
_CROWDED = 0.7  # in radii; of two surfels closer than this, the later is not needed
_SHADOW = 2.0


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
    height, width = samples.shape
    fx, fy, cx, cy = lens
    verdicts = np.zeros(len(surfels), np.uint8)
    for i in range(len(surfels)):
        surfel = surfels[i]
        p, n = surfel.position_m, surfel.normal
        x = pose[0, 0] * p[0] + pose[0, 1] * p[1] + pose[0, 2] * p[2] + pose[0, 3]
        y = pose[1, 0] * p[0] + pose[1, 1] * p[1] + pose[1, 2] * p[2] + pose[1, 3]
        z = pose[2, 0] * p[0] + pose[2, 1] * p[1] + pose[2, 2] * p[2] + pose[2, 3]
        u, v = fx * x / z + cx + 0.5, fy * y / z + cy + 0.5
        if not (z > NEAR_M and 0 <= u < width and 0 <= v < height):
            continue
        row, column = np.uint64(v), np.uint64(u)
        sample = samples[row, column]
        if sample.views == 0:
            continue
        q, m = sample.position_m, sample.normal
        range_m = math.sqrt(x * x + y * y + z * z)
        # To the sample's plane along the surfel's own ray, which is up to half a pixel off the sample's.
        stretch = (m[0] * q[0] + m[1] * q[1] + m[2] * q[2]) / (m[0] * x + m[1] * y + m[2] * z) - 1
        ours, theirs = surfel.sigma_m**2, sample.sigma_m**2
        gap_m, gate_m = stretch * range_m, gate_sigmas * math.sqrt(ours + theirs) + drift * range_m
        facing = 0.0
        for k in range(3):
            facing += m[k] * (pose[k, 0] * n[0] + pose[k, 1] * n[1] + pose[k, 2] * n[2])

        if not abs(gap_m) < gate_m:
            seen_through = (nearest_m[row, column] / z - 1) * range_m > gate_m
            shadowed = gap_m < 0 and (surfel.views == 1 or (-gap_m < _SHADOW * gate_m and facing > 0.8))
            if seen_through or shadowed:
                surfel.misses += 1
                verdicts[i] = DROPPED if surfel.misses > min(surfel.views, _MAX_CREDIT) else DOUBTED
            continue
        if facing < -0.3:  # the other face of something thin
            continue
        if surfel.radius_m > _COARSE * sample.radius_m and theirs < 4 * ours:
            reach = int(min(surfel.radius_m * fx / z, 16.0))
            for r in range(max(int(v) - reach, 0), min(int(v) + reach + 1, height)):
                for c in range(max(int(u) - reach, 0), min(int(u) + reach + 1, width)):
                    if abs(samples[r, c].position_m[2] - z) < gate_m:
                        samples[r, c].views = 2
            verdicts[i] = DROPPED
            continue

        share = ours / (ours + theirs)
        slide = share * stretch
        at_x, at_y, at_z = x + stretch * x, y + stretch * y, z + stretch * z
        apart = (claims[row, column, 0] - at_x) ** 2 + (claims[row, column, 1] - at_y) ** 2
        if apart + (claims[row, column, 2] - at_z) ** 2 < (_CROWDED * surfel.radius_m) ** 2:
            verdicts[i] = DROPPED
            continue
        claims[row, column, 0], claims[row, column, 1], claims[row, column, 2] = at_x, at_y, at_z
        for k in range(3):
            p[k] += slide * (pose[0, k] * x + pose[1, k] * y + pose[2, k] * z)
            n[k] += share * (pose[0, k] * m[0] + pose[1, k] * m[1] + pose[2, k] * m[2] - n[k])
            surfel.rgb[k] = surfel.rgb[k] + share * (float(sample.rgb[k]) - surfel.rgb[k]) + 0.5
        unit = 1 / math.sqrt(n[0] * n[0] + n[1] * n[1] + n[2] * n[2])
        for k in range(3):
            n[k] *= unit
        surfel.sigma_m = math.sqrt(min(ours, max(share, _BEST_GAIN**2) * theirs))
        surfel.views = min(surfel.views + 1, 65535)
        surfel.misses = max(surfel.misses - 1, 0)
        verdicts[i] = MATCHED
    return verdicts
