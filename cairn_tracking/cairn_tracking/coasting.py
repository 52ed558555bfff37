"""Across a loss, the IMU goes on reckoning from the last segment, to say where the next one begins."""

from cairn_core.geometry import invert
from cairn_tracking.logbook import Logbook
from cairn_tracking.odometer import Odometer
from cairn_tracking.samples import Samples
from cairn_tracking.state import POSITION, pose_of
from cairn_tracking.visual_inertial import VisualInertial

_LONGEST_NS = 40_000_000_000
_MAX_SIGMA_M = 30.0


class Coasting:
    def __init__(self, imu: Samples, logbook: Logbook):
        self._imu, self._logbook = imu, logbook
        self._lost: VisualInertial | None = None

    def begin(self, lost: Odometer | None) -> None:
        """With None where the segment's last state cannot be trusted."""
        self._lost = lost if isinstance(lost, VisualInertial) else None

    def advance(self, stamp_ns: int) -> None:
        if self._lost:
            self._lost.predict(stamp_ns)
            self._lost = self._lost if self._lost.sigmas()[0] < _MAX_SIGMA_M else None

    def needs_samples_since_ns(self, stamp_ns: int) -> int | None:
        """Those of a short loss stay, for finishing to bridge it."""
        return self._logbook.sent_ns if stamp_ns - self._logbook.sent_ns < _LONGEST_NS else None

    def end(self, odometer: Odometer) -> None:
        """Once the new segment is in metres."""
        if lost := self._lost:
            state, sent_ns, self._lost = odometer.state, self._logbook.sent_ns, None
            lost_from_odom = pose_of(lost.state) @ invert(pose_of(state))
            self._logbook.bridge(lost_from_odom, state[POSITION], *lost.sigmas())
            first = odometer.window.drafts[0]
            across = self._imu.covering(sent_ns, first.stamp_ns)
            first.imu = across.copy() if across["stamp_ns"][0] <= sent_ns else first.imu
