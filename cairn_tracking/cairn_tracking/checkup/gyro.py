"""The gyro's integral, and a first guess of how it relates to the turns that the pictures seem to make."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cairn_tracking.checkup.following import Burst

_LONGEST_GAP_S = 0.12
_LEAST_STEPS = 8  # in a burst


class Gyro:
    def __init__(self, imu: np.ndarray):
        """The samples are finite and in order."""
        self.origin_ns = int(imu["stamp_ns"][0])
        self._times_s, rates = (imu["stamp_ns"] - self.origin_ns) * 1e-9, imu["gyro_rad_s"]
        steps_s = np.diff(self._times_s, prepend=0.0)
        turns = steps_s[:, None] * (rates + np.roll(rates, 1, axis=0)) / 2
        self._angles = np.ascontiguousarray(turns.cumsum(axis=0).T)
        self._gaps = np.concatenate([[0], (steps_s > _LONGEST_GAP_S).cumsum()])

    def times_s(self, stamps_ns: np.ndarray) -> np.ndarray:
        return (stamps_ns - self.origin_ns) * 1e-9

    def turns(self, times_s: np.ndarray) -> np.ndarray:
        """(..., N - 1, 3): between the neighbours of (..., N) times."""
        return np.stack(
            [np.diff(np.interp(times_s, self._times_s, angle)) for angle in self._angles], axis=-1
        )

    def covers(self, from_s: np.ndarray, to_s: np.ndarray) -> np.ndarray:
        first, last = np.searchsorted(self._times_s, [from_s, to_s])
        inside = (first > 0) & (last < len(self._times_s))
        return inside & (self._gaps[first] == self._gaps[np.minimum(last + 1, len(self._times_s))])


class Guess(NamedTuple):
    gyro_from_camera: np.ndarray  # a rotation, or a mirroring one
    offset_s: float
    ratio: float  # what the pictures turned, over what the gyro did
    agreement: float  # a correlation


class Likeness:
    """Of the two sensors' turn rates, at each of some time offsets.

    Flying past a wall looks like a turn too, but one that changes slowly: each burst's trend is left out.
    """

    def __init__(self, gyro: Gyro, bursts: Sequence[Burst], focal_px: float, offsets_s: np.ndarray):
        self._offsets_s = offsets_s
        self._products = np.zeros((len(offsets_s), 3, 3))
        self._felt, self._seen = np.full(len(offsets_s), 1e-30), 1e-30
        steps = 0
        for burst in bursts:
            times_s, known = gyro.times_s(burst.stamps_ns), np.isfinite(burst.turns_rad[:, 0])
            if known.sum() < _LEAST_STEPS:
                continue
            steps_s, stretch = np.diff(times_s)[known, None], burst.lens.fx / focal_px
            trend = np.linalg.qr(np.vander((times_s[1:] - times_s[0])[known], 2))[0]
            rest = np.eye(len(trend)) - trend @ trend.T
            seen = rest @ (burst.turns_rad[known] * (stretch, stretch, 1.0) / steps_s)
            felt = rest @ (gyro.turns(times_s + offsets_s[:, None])[:, known] / steps_s)
            self._products += felt.swapaxes(1, 2) @ seen
            self._felt += np.square(felt).sum(axis=(1, 2))
            self._seen, steps = self._seen + np.square(seen).sum(), steps + len(seen)
        self.turning_rad_s = float(np.sqrt(self._seen / max(steps, 1)))

    def with_mount(self, gyro_from_camera: np.ndarray) -> Guess:
        return self._best(np.broadcast_to(gyro_from_camera, self._products.shape))

    def with_any_mount(self, mirrored: bool) -> Guess:
        left, _, right = np.linalg.svd(self._products)
        left[:, :, 2] *= np.linalg.det(left @ right)[:, None] * (-1 if mirrored else 1)
        return self._best(left @ right)

    def _best(self, mounts: np.ndarray) -> Guess:
        agreements = (mounts * self._products).sum(axis=(1, 2)) / np.sqrt(self._felt * self._seen)
        best = agreements.argmax()
        ratio = np.sqrt(self._seen / self._felt[best])
        return Guess(mounts[best], float(self._offsets_s[best]), float(ratio), float(agreements[best]))
