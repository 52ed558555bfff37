"""Whether the rig stands still, with people walking past or its motors idling."""

import numpy as np

from cairn_tracking.short import shared

REST_S = 0.3  # of a still image and a quiet IMU

_QUIET = np.repeat([0.015, 0.25], 3)  # the scatter of gyro and accelerometer readings
_SETTLED = np.repeat([0.006, 0.06], 3)  # how far their means may stray from those of the rest so far
_PUSHED = np.repeat([0.03, 0.3], 3)
_FOLLOWING = 0.05  # of that, in each frame: biases creep as the IMU warms
_STILL_PX = 0.5
_MIN_WITNESSES = 8
_MIN_STILL_SHARE = 0.15


class Rest:
    """It takes both sensors to begin, as a glide is quiet and a hover is still; one is enough to go on."""

    def __init__(self) -> None:
        self.since_ns: int | None = None
        self._witnesses = np.empty(0, np.int64)  # tracks, in order, and where they stood
        self._pixels, self._still_ns, self._mean = np.empty((0, 2)), 0, np.zeros(6)

    def update(self, stamp_ns: int, tracks: np.ndarray, imu: np.ndarray) -> None:
        """`tracks` is Tracks.table, and `imu` the samples of the last REST_S."""
        then, now = shared(self._witnesses, tracks["id"])
        still = np.count_nonzero(np.hypot(*(tracks["pixel"][now] - self._pixels[then]).T) < _STILL_PX)
        image_still = 2 * still > len(now) >= _MIN_WITNESSES
        if self.since_ns is None:
            if not image_still:
                self._witnesses, self._pixels = tracks["id"].copy(), tracks["pixel"].copy()
                self._still_ns = stamp_ns
            elif stamp_ns - self._still_ns > REST_S * 1e9 and (mean := _quiet_mean(imu)) is not None:
                self.since_ns, self._mean = stamp_ns, mean
            return

        mean = _quiet_mean(imu)
        calm = mean is not None and bool((np.abs(mean - self._mean) < _SETTLED).all())
        if image_still or (calm and (len(now) < _MIN_WITNESSES or still > _MIN_STILL_SHARE * len(now))):
            self._mean += _FOLLOWING * (mean - self._mean) if mean is not None else 0.0
            if calm and 2 * len(now) < len(tracks):
                self._enlist(tracks, then, now)
        else:
            self.since_ns, self._witnesses = None, self._witnesses[:0]

    def _enlist(self, tracks: np.ndarray, then: np.ndarray, now: np.ndarray) -> None:
        """Passers-by end tracks; new ones that stand still take their places."""
        pixels, chosen = tracks["pixel"].copy(), tracks["step_px"] < 0.2 * _STILL_PX
        pixels[now], chosen[now] = self._pixels[then], True
        self._witnesses, self._pixels = tracks["id"][chosen], pixels[chosen]


def is_pushed(imu: np.ndarray) -> bool:
    """Whether the last third of the samples plainly shows another motion than the rest."""
    readings, split = np.hstack([imu["gyro_rad_s"], imu["accel_m_s2"]]), 2 * len(imu) // 3
    return split > 1 and bool(
        (np.abs(readings[split:].mean(axis=0) - readings[:split].mean(axis=0)) > _PUSHED).any()
    )


def _quiet_mean(imu: np.ndarray) -> np.ndarray | None:
    readings = np.hstack([imu["gyro_rad_s"], imu["accel_m_s2"]])
    # Noise grows with the root of the rate; the limits are those of 200 Hz.
    limits = _QUIET * np.sqrt(max(len(imu) / (200 * REST_S), 1.0))
    return readings.mean(axis=0) if len(imu) >= 5 and (readings.std(axis=0) < limits).all() else None
