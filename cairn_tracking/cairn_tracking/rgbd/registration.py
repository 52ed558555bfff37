"""Two pictures with depth, placed against each other from no guess at all. ICP refines what this finds."""

from functools import cached_property

import numpy as np

from cairn_core.camera import Camera
from cairn_core.geometry import Pose
from cairn_core.sensed_depth import SensedDepth
from cairn_tracking.loops.features import Features, describe
from cairn_tracking.loops.recognition import place_features

_UPRIGHT = np.array([0.0, -1.0, 0.0])
_CLEAR_LEAD = 1.5  # times the votes of the next placement
_SIGMAS = (0.01, 0.01)  # in radians, and as a share of the depth


class Picture:
    def __init__(self, camera: Camera, grey: np.ndarray, sensed: SensedDepth):
        """`grey` has the size that corners are followed in."""
        self._camera, self._grey, self._sensed = camera, grey, sensed

    @cached_property
    def features(self) -> Features:
        return describe(self._camera, self._grey, _UPRIGHT, b"", None, self._sensed)


def register(model: Picture, frame: Picture) -> tuple[Pose, np.ndarray] | None:
    """model_from_frame and its covariance, if one placement clearly beats all others."""
    found = sorted(place_features(frame.features, model.features, None), key=lambda placement: -placement[0])
    if not found or (len(found) > 1 and found[0][0] < _CLEAR_LEAD * found[1][0]):
        return None
    turn_rad, shift_m = _SIGMAS[0], _SIGMAS[1] * np.median(frame.features.points_m[:, 2])
    return found[0][1], np.diag(np.repeat([turn_rad, shift_m], 3)) ** 2
