"""The rules for inferred surfels: one sheet of them, and only where nothing was measured."""

import numpy as np

from cairn_core.jit import kernel
from cairn_fusion.kernels import COARSE, absorb, claim, faces, pixel_of, placed, scaled
from cairn_render.raster import Canvas, Lens

# What a frame makes of a guess.
UNSEEN, KEPT, DROPPED = range(3)

_PATIENCE = 3  # frames in a row that must disagree with a guess, at most, to replace it
_HIDDEN = 2.0  # no guess is this many times too far: it lies behind what the camera sees
_GATE = 0.25  # guesses this close, as a share of their depth, are of the same surface
_ALIKE = 0.9  # the cosine between normals
_BEHIND = 1.1  # a measured surface that faces another way is another one, from this many times as far


def measured_instead(measured: Canvas, samples: np.ndarray) -> np.ndarray:
    """The depth of measured surface that may be what an inferred sample stands for, or 0.

    The map shows through its own holes: ground that was measured round a corner lies behind a blank wall.
    """
    depth_m, alike = measured.depth_m(), (measured.normal() * samples["normal"]).sum(axis=2) > _ALIKE
    guessed_m = samples["position_m"][..., 2]
    return np.where(depth_m > np.where(alike, _HIDDEN, _BEHIND) * guessed_m, np.float32(0), depth_m)


@kernel
def judge_guesses(
    guesses: np.ndarray,
    pose: np.ndarray,
    lens: Lens,
    measured_m: np.ndarray,
    samples: np.ndarray,
    claims: np.ndarray,
) -> np.ndarray:
    """A verdict on each. `measured_m` is the measured depth, or 0; `samples` are inferred, or 0 x 0."""
    verdicts = np.zeros(len(guesses), np.uint8)
    for i in range(len(guesses)):
        guess = guesses[i]
        point = placed(guess, pose)
        (inside, row, column), z = pixel_of(point, lens, measured_m.shape), point[2]
        if not (inside and faces(guess, point, pose)):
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
            verdicts[i] = DROPPED if guess.misses >= min(guess.views, _PATIENCE) else KEPT
        elif guess.radius_m * (1 + stretch) > COARSE * sample.radius_m or not claim(
            claims[row, column], scaled(point, 1 + stretch), guess.radius_m
        ):
            verdicts[i] = DROPPED
        else:
            absorb(guess, sample, pose, scaled(point, stretch))
            guess.misses = 0
            guess.radius_m *= placed(guess, pose)[2] / z  # still its pixel's width
            verdicts[i] = KEPT
    return verdicts
