"""The rules for inferred surfels: one sheet of them, and only where nothing was measured."""

import numpy as np

from cairn_core.jit import kernel
from cairn_core.surfels import MAX_CREDIT
from cairn_fusion.association import COARSE, DOUBTED, DROPPED, MATCHED, claim, merge, pixel_of
from cairn_render.raster import turned

_HIDDEN = 2.0  # no guess is this many times too far: it lies behind what the camera sees
_GATE = 0.25  # guesses this close, as a share of their depth, are of the same surface
_FAR_SIDE = 0.2  # the cosine between ray and normal beyond which a surfel shows its back


@kernel
def facing(surfels: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """A mask of those that do not belong to the far side of something."""
    mask = np.empty(len(surfels), np.bool_)
    for i in range(len(surfels)):
        (x, y, z), (nx, ny, nz) = turned(pose, surfels[i].position_m), turned(pose, surfels[i].normal)
        x, y, z = x + pose[0, 3], y + pose[1, 3], z + pose[2, 3]
        mask[i] = x * nx + y * ny + z * nz < _FAR_SIDE * np.sqrt(x * x + y * y + z * z)
    return mask


@kernel
def judge_guesses(
    guesses: np.ndarray,
    pose: np.ndarray,
    lens: tuple[float, float, float, float],
    measured_m: np.ndarray,
    samples: np.ndarray,
    claims: np.ndarray,
) -> np.ndarray:
    """As `associate`. `measured_m` is the measured depth, or 0; `samples` are inferred, and may be 0 x 0."""
    verdicts, faces = np.zeros(len(guesses), np.uint8), facing(guesses, pose)
    for i in range(len(guesses)):
        guess = guesses[i]
        x, y, z, row, column = pixel_of(guess, pose, lens, measured_m.shape)
        if row < 0 or not faces[i]:
            continue
        if measured_m[row, column] > 0:
            if z < _HIDDEN * measured_m[row, column]:
                verdicts[i] = DROPPED
            continue
        if samples.size == 0 or not z < _HIDDEN * samples[row, column].position_m[2]:
            continue
        sample = samples[row, column]
        stretch = sample.position_m[2] / z - 1
        if abs(stretch) > _GATE:
            guess.misses += 1
            verdicts[i] = DROPPED if guess.misses >= min(guess.views, MAX_CREDIT // 2) else DOUBTED
        elif guess.radius_m * (1 + stretch) > COARSE * sample.radius_m or not claim(
            claims[row, column], x + stretch * x, y + stretch * y, z + stretch * z, guess.radius_m
        ):
            verdicts[i] = DROPPED
        else:
            merge(guess, sample, pose, stretch * x, stretch * y, stretch * z)
            guess.radius_m *= (turned(pose, guess.position_m)[2] + pose[2, 3]) / z  # still its pixel's width
            verdicts[i] = MATCHED
    return verdicts
