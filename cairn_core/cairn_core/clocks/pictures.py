"""Where every clock jumps at once, only the pictures tell whether time has passed."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise

import cv2
import numpy as np

from cairn_core.errors import InputError
from cairn_core.measurements import Shot

_THUMBNAIL_PX = (32, 24)  # so coarse that the difference goes on growing over several frames
_ALIKE = 1.7  # times the difference between neighbours
_MOVING = 1.5  # the same, for two frames apart
_NOISE = 0.1  # grey levels


class Seam(IntEnum):
    CUT = 0  # the view has changed, or nothing can be told
    STILL = 1  # it has not; but it was hardly changing, so time may have passed all the same
    UNBROKEN = 2  # it was changing, and has changed by one frame's worth


def seam(before: Sequence[Shot], after: Sequence[Shot]) -> Seam:
    """Takes the last three shots before a jump, and those after it."""
    try:
        third, second, last, first, following = map(_thumbnail, (*before, *after[:2]))
    except (InputError, ValueError):  # undecodable, or too few
        return Seam.CUT
    across, neighbours = _difference(last, first), (_difference(second, last), _difference(first, following))
    two_frames = _difference(third, last)
    moving = two_frames > _MOVING * max(across, neighbours[0])
    onwards = _difference(second, following) > two_frames  # a gap at a turn comes back to the same view
    if moving and onwards and across < _ALIKE * min(neighbours) and _is_regular(before, after):
        return Seam.UNBROKEN
    return Seam.STILL if across < _ALIKE * max(neighbours) + _NOISE else Seam.CUT


def _is_regular(before: Sequence[Shot], after: Sequence[Shot]) -> bool:
    """Whether the neighbours are one frame apart."""
    steps_ns = [b.stamp_ns - a.stamp_ns for a, b in (*pairwise(before), after[:2])]
    return max(steps_ns) < 1.5 * min(steps_ns)


def _thumbnail(shot: Shot) -> np.ndarray:
    small = cv2.resize(shot.decode().grey.astype(np.float32), _THUMBNAIL_PX, interpolation=cv2.INTER_AREA)
    return small - small.mean()


def _difference(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.abs(one - other).mean())
