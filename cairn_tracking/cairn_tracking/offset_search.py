"""A first guess of a large time offset: the shift at which the image and the gyro turn alike."""

from collections import deque

import numpy as np

_REACH_S = 0.48
_SHIFTS_S = np.linspace(-_REACH_S, _REACH_S, 97)
_MIN_FRAMES, _MOST_FRAMES = 12, 150
_CLEARLY = 0.5  # of the misfit at the offset in use
_NEAR_S = 0.025  # the adjustment finds the rest


class OffsetSearch:
    def __init__(self, calibrated_s: float, body_from_camera: np.ndarray):
        self._calibrated_s, self._body_from_camera = calibrated_s, body_from_camera[:3, :3]
        self._frames: deque[tuple[int, int, np.ndarray]] = deque(maxlen=_MOST_FRAMES)

    def add(self, previous_ns: int, stamp_ns: int, turn_rad: np.ndarray) -> None:
        """The turn that the image seemed to make between two stamps of the camera."""
        if np.isfinite(turn_rad[0]):
            self._frames.append((previous_ns, stamp_ns, self._body_from_camera @ turn_rad))

    def offset_s(self, imu: np.ndarray, in_use_s: float) -> float:
        """`in_use_s`, unless another is clearly better."""
        origin_ns = imu["stamp_ns"][0]
        times_s = (imu["stamp_ns"] - origin_ns) * 1e-9
        spans_s = (np.array([frame[:2] for frame in self._frames]).reshape(-1, 2) - origin_ns) * 1e-9
        spans_s += self._calibrated_s
        covered = (spans_s[:, 0] > _REACH_S) & (spans_s[:, 1] < times_s[-1] - _REACH_S)
        if np.count_nonzero(covered) < _MIN_FRAMES:
            return in_use_s
        spans_s, seen = spans_s[covered], np.array([frame[2] for frame in self._frames])[covered]
        steps = np.diff(times_s)[:, None] * (imu["gyro_rad_s"][1:] + imu["gyro_rad_s"][:-1]) / 2
        shifted_s = spans_s + _SHIFTS_S[:, None, None]
        felt = np.stack(
            [np.interp(shifted_s, times_s[1:], angle) for angle in steps.cumsum(axis=0).T], axis=3
        )
        misses = (seen - (felt[:, :, 1] - felt[:, :, 0])) / np.diff(spans_s)
        # Flying past a wall looks like a turn too, but a steady one; so does the gyro's bias.
        misfits = np.linalg.norm(misses[:, 2:] - misses[:, :-2], axis=2).mean(axis=1)
        best_s = float(_SHIFTS_S[misfits.argmin()] + self._calibrated_s)
        clear = misfits.min() < _CLEARLY * np.interp(in_use_s - self._calibrated_s, _SHIFTS_S, misfits)
        return best_s if clear and abs(best_s - in_use_s) > _NEAR_S else in_use_s
