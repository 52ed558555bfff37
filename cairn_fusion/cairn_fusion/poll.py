"""What a few of a patch's surfels tell about it as a whole, before a frame is fused into it."""

import math
from typing import NamedTuple

import numpy as np

from cairn_core.jit import kernel
from cairn_fusion.kernels import (
    DISPLACED,
    SAME_FACE,
    Gate,
    crossing,
    dot,
    gate_of,
    pixel_of,
    placed,
    stretch_to,
)
from cairn_render.raster import Lens, turned

_STRIDE = 23
_MIN_SHARE = 0.02  # of the frame; less of a patch than this may all be behind one pilaster
_UNCLIPPED = (16, 240)
_MIN_LIGHT = 1000.0  # about ten surfels' worth; fewer leave the gain near 1
_FOLLOW = 0.9  # of the map's exposure; the rest is the frame's, so that a dark start does not last
_SLACK = 1.02  # a vignette makes the map look this much darker than the frame, which must not compound


class Poll(NamedTuple):
    agree: int
    before: int  # the samples
    just_behind: int  # them and parallel, where its own keyframe could not have seen it
    map_light: float  # the green of those that agree, summed
    frame_light: float

    @property
    def agrees(self) -> bool:
        return self.agree > self.before + self.just_behind

    @property
    def hidden(self) -> bool:
        """Whether the frame shows none of those that were asked."""
        return not (self.agree or self.before or self.just_behind)

    def displaced(self, pixels: int) -> bool:
        """Whether the patch is the same wall as the frame's, but further off."""
        return self.just_behind > max(2 * self.agree, _MIN_SHARE * pixels / _STRIDE)


def poll(surfels: np.ndarray, pose: np.ndarray, lens: Lens, samples: np.ndarray, gate: Gate) -> Poll:
    return Poll(*_count(surfels, pose, lens, samples, gate))


def exposure_gain(polls: list[Poll]) -> float:
    """What brings the frame's colours to the map's."""
    ours, theirs = sum(p.map_light for p in polls), sum(p.frame_light for p in polls)
    gain = ((ours + _MIN_LIGHT) / (theirs + _MIN_LIGHT)) ** _FOLLOW
    return min(max(1.0, gain / _SLACK), gain * _SLACK)


@kernel
def _count(
    surfels: np.ndarray, pose: np.ndarray, lens: Lens, samples: np.ndarray, gate: Gate
) -> tuple[int, int, int, float, float]:
    agree = before = just_behind = 0
    map_light = frame_light = 0.0
    for i in range(0, len(surfels), _STRIDE):
        surfel = surfels[i]
        point = placed(surfel, pose)
        inside, row, column = pixel_of(point, lens, samples.shape)
        sample = samples[row, column]
        if not (inside and sample.views):
            continue
        stretch, range_m = stretch_to(sample, point), math.sqrt(dot(point, point))
        reach = gate_of(gate, surfel, sample, range_m) / range_m
        if stretch > reach:
            before += 1
        elif stretch > -reach:
            agree += 1
            ours, theirs = surfel.rgb[1], sample.rgb[1]
            if _UNCLIPPED[0] < min(ours, theirs) and max(ours, theirs) < _UNCLIPPED[1]:
                map_light, frame_light = map_light + ours, frame_light + theirs
        elif stretch > -DISPLACED and dot(sample.normal, turned(pose, surfel.normal)) > SAME_FACE:
            # A wall behind a screen was seen past the screen's edge; a misplaced one, through itself.
            passage = crossing((pose[0, 3], pose[1, 3], pose[2, 3]), point, sample)
            inside, row, column = pixel_of(passage, lens, samples.shape)
            screen = samples[row, column]
            just_behind += inside and screen.views > 0 and abs(stretch_to(screen, passage)) < reach
    return agree, before, just_behind, map_light, frame_light
