"""An IMU that reports in g, or in degrees a second. Nothing else reads like those, so they are converted."""

import math

import numpy as np

from cairn_core.geometry import GRAVITY_M_S2
from cairn_core.measurements import ImuSample

_GLANCE = 8  # samples, which are enough to show m/s2
_LONGEST_WAIT_NS, _MOST_HELD = 600_000_000, 2000
_PLAINLY_M_S2 = 5.0
_ABOUT_ONE_G = (0.7, 1.4)


class Units:
    def __init__(self) -> None:
        self.in_g: bool | None = None  # until the first samples have shown it
        self.in_degrees = False  # which only the pictures can show
        self._held: list[ImuSample] = []

    @property
    def holding(self) -> bool:
        return self.in_g is None and bool(self._held)

    def convert(self, sample: ImuSample) -> list[ImuSample]:
        """The first samples are held back until their unit is known."""
        if self.in_g is None and 0 < math.hypot(*sample.accel_m_s2) < math.inf:
            self._held.append(sample)
            self.in_g = _is_in_g(self._held)
            return [] if self.in_g is None else [self._in_si(held) for held in self._held]
        return [self._in_si(sample) if self.in_g or self.in_degrees else sample]

    def warnings(self) -> list[str]:
        converted = {
            "The accelerometer reads in g, and was converted. Have its driver publish m/s2.": self.in_g,
            "The gyro reads degrees a second, and was converted. Have its driver publish rad/s.": (
                self.in_degrees
            ),
        }
        return [sentence for sentence, holds in converted.items() if holds]

    def _in_si(self, sample: ImuSample) -> ImuSample:
        stamp_ns, (gx, gy, gz), (ax, ay, az) = sample
        rad, m_s2 = math.radians(1) if self.in_degrees else 1.0, GRAVITY_M_S2 if self.in_g else 1.0
        return ImuSample(stamp_ns, (gx * rad, gy * rad, gz * rad), (ax * m_s2, ay * m_s2, az * m_s2))


def _is_in_g(samples: list[ImuSample]) -> bool | None:
    """By each third of them: an accelerometer that leaves gravity out may read 1 too, but not for long."""
    if len(samples) % _GLANCE:
        return None
    thirds = np.array_split(np.array([sample.accel_m_s2 for sample in samples]), 3)
    forces = np.linalg.norm([np.median(third, axis=0) for third in thirds], axis=1)
    if forces.min() > _PLAINLY_M_S2:
        return False
    if samples[-1].stamp_ns - samples[1].stamp_ns < _LONGEST_WAIT_NS and len(samples) < _MOST_HELD:
        return None
    return bool(_ABOUT_ONE_G[0] < forces.min() and forces.max() < _ABOUT_ONE_G[1])
