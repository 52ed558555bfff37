"""Two pictures with depth, placed against each other from no guess at all."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from cairn_core.camera import Camera
from cairn_core.geometry import Pose
from cairn_core.sensed_depth import SensedDepth
from cairn_tracking.icp import MAX_FLOATING, Alignment
from cairn_tracking.loops.features import Features, describe
from cairn_tracking.loops.recognition import place_features
from cairn_tracking.loops.search import same_placement

_UPRIGHT = np.array([0.0, -1.0, 0.0])
_CLEAR_LEAD = 1.5  # times the votes of the next placement
_GUESS_RAD, _GUESS_DEPTHS = 0.01, 0.01


class Picture:
    def __init__(self, camera: Camera, grey: np.ndarray, sensed: SensedDepth):
        """`grey` has the size that corners are followed in."""
        self._camera, self._grey, self._sensed = camera, grey, sensed

    @cached_property
    def features(self) -> Features:
        return describe(self._camera, self._grey, _UPRIGHT, b"", None, self._sensed)


def register(
    model: Picture, frame: Picture, align: Callable[[Pose, np.ndarray], Alignment | None]
) -> Alignment | None:
    """The one placement that the surfaces bear out, or that clearly beats all others that they do."""
    borne_out: list[tuple[int, Alignment]] = []
    for votes, guess in place_features(frame.features, model.features, None):
        depth_m = float(np.median(frame.features.points_m[:, 2]))
        found = align(guess, np.diag(np.repeat([_GUESS_RAD, _GUESS_DEPTHS * depth_m], 3)) ** 2)
        if found is None or found.floating > MAX_FLOATING:
            continue
        if not any(same_placement(found.model_from_frame, o.model_from_frame, depth_m) for _, o in borne_out):
            borne_out.append((votes, found))
    if not borne_out or any(_CLEAR_LEAD * votes > borne_out[0][0] for votes, _ in borne_out[1:]):
        return None
    return borne_out[0][1]
