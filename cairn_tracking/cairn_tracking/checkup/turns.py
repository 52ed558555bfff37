"""The newest frames and samples, to hold camera against gyro once tracking has found that they disagree."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cairn_core.measurements import IMU, Frame, ImuSample
from cairn_core.rig import Rig
from cairn_tracking.checkup.alignment import align
from cairn_tracking.checkup.calibration import check_against_gyro, check_time_offset
from cairn_tracking.checkup.findings import Finding
from cairn_tracking.checkup.following import BURST_FRAMES, LEAST_STEP_NS, Burst, follow
from cairn_tracking.checkup.values import valid

_NEW_BURSTS, _MOST_BURSTS = 2, 6  # for one comparison
_MOST_SAMPLES = 10_000


class Compared(NamedTuple):
    bursts: list[Burst]
    in_degrees: bool
    findings: list[Finding]  # none, unless the turns could be matched


class Turns:
    def __init__(self, rig: Rig):
        self._rig = rig
        self.samples = deque[ImuSample](maxlen=_MOST_SAMPLES)
        self.bursts: list[Burst] = []  # of the last comparison
        self._frames = deque[Frame](maxlen=_NEW_BURSTS * BURST_FRAMES)

    def see(self, frame: Frame) -> None:
        if not (self._frames and 0 <= frame.stamp_ns - self._frames[-1].stamp_ns < LEAST_STEP_NS):
            self._frames.append(Frame(frame.stamp_ns, frame.grey, bytes))

    def forget(self) -> None:
        self._frames.clear()
        self.samples.clear()
        self.bursts = []

    def take_job(self, mask: bytes) -> Callable[[], Compared] | None:
        """Once there are enough new frames."""
        if len(frames := list(self._frames)) < _NEW_BURSTS * BURST_FRAMES:
            return None
        self._frames.clear()
        return partial(_compare, self.bursts, frames, list(self.samples), self._rig, mask)


def _compare(
    earlier: Sequence[Burst], frames: Sequence[Frame], samples: Sequence[ImuSample], rig: Rig, mask: bytes
) -> Compared:
    new = (follow(frames[n : n + BURST_FRAMES], mask) for n in range(0, len(frames), BURST_FRAMES))
    bursts, imu = [*earlier, *filter(None, new)][-_MOST_BURSTS:], valid(np.array(samples, IMU))
    imu = imu[np.unique(imu["stamp_ns"], return_index=True)[1]]
    found = align(imu, bursts, rig, rig.time_offset_s)
    if found.fit is None:
        return Compared(bursts, False, [])
    findings = [*check_against_gyro(rig, found), check_time_offset(rig.time_offset_s, found.fit.offset_s)]
    return Compared(bursts, found.in_degrees, findings)
