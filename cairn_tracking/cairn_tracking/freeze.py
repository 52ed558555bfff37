"""A stalled driver repeats its last picture, and every track then vouches for standing still."""

import numpy as np

from cairn_core.measurements import Frame
from cairn_tracking.odometer import Odometer
from cairn_tracking.rest import is_pushed
from cairn_tracking.samples import Samples
from cairn_tracking.state import VELOCITY

_MOVING_M_S = 0.2
_FELT_NS = 1_000_000_000


class Freeze:
    def __init__(self, imu: Samples):
        self._imu, self._frozen = imu, False

    def holds(self, last: Frame | None, frame: Frame, stamp_ns: int, odometer: Odometer) -> bool:
        """Whether the picture repeats the `last`, though the rig has moved since it first did."""
        if last is None or not np.array_equal(last.grey[::8], frame.grey[::8]):
            self._frozen = False
        elif not self._frozen:
            moving = odometer.metric and bool(np.linalg.norm(odometer.state[VELOCITY]) > _MOVING_M_S)
            self._frozen = moving or is_pushed(self._imu.between(stamp_ns - _FELT_NS, stamp_ns))
        return self._frozen
