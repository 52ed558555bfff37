"""The IMU's noise, measured in flight. Data sheets describe a bench, and airframes differ tenfold.

A rotor's tone cancels in the integral; the floor beneath it does not. So the measure is the quietest band.
"""

from collections import deque
from dataclasses import asdict, astuple

import numpy as np

from cairn_core.measurements import IMU
from cairn_core.rig import ImuNoise

# Whatever its spectrum shows, an IMU's axes and gains are not true enough to count for more than this.
NOISE_FLOOR = ImuNoise(1.5e-4, 4e-3, 3e-5, 1e-3)
# Ten times a cheap IMU's. A higher figure is in another unit, and would hide the scale for good.
MOST_DECLARED = ImuNoise(2e-3, 2e-2, 1e-3, 3e-2)

_UNMEASURED = (3e-4, 2e-2)
_BANDS_HZ = np.array([4.0, 8.0, 13.0, 19.0, 26.0, 36.0, 48.0, 64.0])  # below them lies the flight itself
_ACCEL_BANDS = 4  # autopilots filter it above these; a gyro's low bands hold the airframe's real shaking
_STRETCH_NS = 700_000_000  # of samples, for one spectrum
_STRETCHES = 12  # averaged, since weights that jump from leg to leg do more harm than wrong ones
_GAIN = (0.7, 1.0)  # some of what even a gyro's quietest band holds is real motion
_ALIKE = 3.0  # bands within this of the least in power are averaged, or chance would pick a low one
_LONGEST_STEP_NS = 100_000_000
_MIN_SAMPLES = 24


class Vibration:
    def __init__(self, declared: ImuNoise):
        self._least = np.array(astuple(declared)).clip(astuple(NOISE_FLOOR), astuple(MOST_DECLARED))
        self._imu, self._spectra = np.empty(0, IMU), deque[np.ndarray](maxlen=_STRETCHES)
        self.densities = np.maximum(self._least, (*_UNMEASURED, 0.0, 0.0))  # ImuNoise's four

    @property
    def measured(self) -> dict[str, float]:
        return asdict(ImuNoise(*self.densities.tolist()))

    @property
    def young(self) -> bool:
        return len(self._spectra) < _STRETCHES // 3

    def add(self, imu: np.ndarray, at_rest: bool) -> None:
        """A leg's samples. Those at rest say nothing of the flight."""
        newest_ns = self._imu["stamp_ns"][-1] if len(self._imu) else 0
        imu = np.concatenate([self._imu, imu[imu["stamp_ns"] > newest_ns]])
        self._imu = imu = imu[:0] if at_rest else imu
        if len(imu) < _MIN_SAMPLES or np.ptp(imu["stamp_ns"]) < _STRETCH_NS:
            return
        # Stretches overlap by half, unless one leg was long enough by itself.
        self._imu = imu[len(imu) // 2 :] if np.ptp(imu["stamp_ns"]) < 3 * _STRETCH_NS else imu[-1:]
        if np.diff(imu["stamp_ns"]).max() > _LONGEST_STEP_NS:
            return
        self._spectra.append(_spectrum(imu))
        bands = np.mean(self._spectra, axis=0)
        gyro = bands[:, :3][bands[:, :3] <= _ALIKE * bands[:, :3].min()]
        quietest = np.sqrt([gyro.mean(), bands[:_ACCEL_BANDS, 3:].mean(axis=1).min()]) * _GAIN
        self.densities = np.maximum(
            self._least, (*np.where(np.isfinite(quietest), quietest, _UNMEASURED), 0.0, 0.0)
        )


def _spectrum(imu: np.ndarray) -> np.ndarray:
    """(bands, 6): squared densities; infinite in bands that the rate does not reach."""
    step_s = np.ptp(imu["stamp_ns"]) * 1e-9 / (len(imu) - 1)
    readings, taper = np.hstack([imu["gyro_rad_s"], imu["accel_m_s2"]]), np.hanning(len(imu))[:, None]
    power = np.abs(np.fft.rfft((readings - readings.mean(axis=0)) * taper, axis=0)) ** 2
    edges = np.searchsorted(np.fft.rfftfreq(len(imu), step_s), _BANDS_HZ)
    sums = np.diff(np.vstack([np.zeros(6), power]).cumsum(axis=0)[edges], axis=0)
    bins = np.diff(edges)[:, None]
    return np.where(bins > 0, sums / np.maximum(bins, 1), np.inf) * step_s / np.sum(taper**2)
