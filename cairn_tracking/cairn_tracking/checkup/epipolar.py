"""The mount, focal length and time offset at which the gyro's turns leave the tracks a plain translation.

A hand that turns a rig also moves it, and so does a flight. So each pair of frames has a free direction of
travel, and only the tracks' distance from their epipolar lines counts. The covariance tells how much the
motion shows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce

import numpy as np
from scipy.spatial.transform import Rotation

from cairn_core.camera import Camera
from cairn_tracking.checkup.following import CORNERS, PINNED_EVERY, Burst
from cairn_tracking.checkup.gyro import Guess, Gyro
from cairn_tracking.corrections import FOCAL, MOUNT_TURN_RAD, READOUT_S, corrected_lens
from cairn_tracking.tracks import MAX_RAY

# The unknowns: tracking's six corrections, the gyro's gain and bias, and each burst's own time offset.
_GAIN, _BIAS, _OFFSETS = 6, slice(7, 10), slice(10, None)
_SIGMAS = (0.03, 0.5, 0.05, 0.5, 0.5, 0.5, 0.03, 0.2, 0.2, 0.2)
_OFFSET_SIGMA_S = 0.03
_SPANS = (6, 4, 2)  # of a pair, in frames
_LEAST_TRACKS, _LEAST_PAIRS = 15, 6
_SLICES = 8  # of a pair's turn
_RATE_S = 0.03  # over which a frame's turn rate is taken, for a rolling shutter
_LEAST_NOISE_PX = 0.08
_DOUBT = 3.0  # the tracks' errors are far from independent
_GOOD_MISFIT_PX = 0.25
_NUDGE = 1e-5


@dataclass(frozen=True)
class Fit:
    gyro_from_camera: np.ndarray
    mount_covariance: np.ndarray  # of a turn about the camera's axes
    focal_px: float
    focal_sigma: float  # as a share
    offset_s: float
    offset_sigma_s: float
    gain: float  # what the gyro's readings must be multiplied by
    gain_sigma: float
    bias_rad_s: np.ndarray
    misfit_px: float  # typical, at the size that corners are followed in

    @property
    def doubt(self) -> float:
        """A poor fit has errors that its covariance knows nothing of, such as a noisy gyro's."""
        return max(1.0, self.misfit_px / _GOOD_MISFIT_PX)


def fit(gyro: Gyro, bursts: Sequence[Burst], camera: Camera, guess: Guess, gain: float) -> Fit | None:
    """Gauss-Newton from a guess. None if too few tracks are left."""
    pairs = _Pairs(gyro, bursts, camera, guess, gain)
    if len(pairs.owners) < _LEAST_PAIRS:
        return None
    sigmas = np.array([*_SIGMAS, *[_OFFSET_SIGMA_S] * (pairs.owners.max() + 1)])
    x = np.zeros(len(sigmas))
    for _ in range(12):
        jacobian, misses = pairs.linearise(x)
        covariance = np.linalg.inv(jacobian.T @ jacobian + np.diag(sigmas**-2))
        step, spreads = -covariance @ (jacobian.T @ misses + x / sigmas**2), np.sqrt(covariance.diagonal())
        x += step / max(1.0, 4 * abs(step[FOCAL]), 4 * abs(step[MOUNT_TURN_RAD]).max())
        x[FOCAL] = max(x[FOCAL], -0.7)
        if (abs(step) < 0.3 * spreads).all():
            break
    return Fit(
        pairs.mount(x),
        covariance[MOUNT_TURN_RAD, MOUNT_TURN_RAD],
        camera.pinhole.fx * (1 + x[FOCAL]),
        spreads[FOCAL] / (1 + x[FOCAL]),
        guess.offset_s + float(np.average(x[_OFFSETS], weights=spreads[_OFFSETS] ** -2)),
        spreads[_OFFSETS].min(),
        gain * (1 + x[_GAIN]),
        spreads[_GAIN],
        x[_BIAS],
        pairs.noise_px,
    )


class _Pairs:
    def __init__(self, gyro: Gyro, bursts: Sequence[Burst], camera: Camera, guess: Guess, gain: float):
        self._gyro, self._camera, self._guess, self._gain = gyro, camera, guess, gain
        pixels, used, times_s, owners = [], [], [], []
        for owner, burst in enumerate(bursts):
            for frames, matches in _spans(burst):
                if gyro.covers(*(span_s := gyro.times_s(burst.stamps_ns[frames]) + guess.offset_s)):
                    pixels.append(matches[:, np.arange(CORNERS) % matches.shape[1]])
                    used.append(np.arange(CORNERS) < matches.shape[1])
                    times_s.append(span_s)
                    owners.append(owner)
        self._pixels, self._used, self._times_s = np.array(pixels), np.array(used), np.array(times_s)
        self.owners = np.unique(owners, return_inverse=True)[1]
        self._focal_px = camera.pinhole.fx / bursts[0].factor
        self._weights, self.noise_px = self._used * 1.0, np.inf
        self._unproject = lru_cache(maxsize=3)(self._on_plane)

    def mount(self, x: np.ndarray) -> np.ndarray:
        return self._guess.gyro_from_camera @ Rotation.from_rotvec(x[MOUNT_TURN_RAD]).as_matrix()

    def linearise(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The whitened Jacobian, less all that other directions of travel could do; and the misses."""
        rays = self._rays(x)
        for _ in range(2):
            misses = self._misses(x, rays, _ways(rays, self._weights)[:, 0])
            self.noise_px = max(1.48 * float(np.median(abs(misses[self._used]))), _LEAST_NOISE_PX)
            self._weights = self._used / (1 + np.square(misses / (2 * self.noise_px)))
        way, *aside = _ways(rays, self._weights).swapaxes(0, 1)
        misses, root = self._misses(x, rays, way), np.sqrt(self._weights) / (_DOUBT * self.noise_px)

        def slopes(columns: list[np.ndarray]) -> np.ndarray:
            return np.stack([root * (column - misses) / _NUDGE for column in columns], axis=-1)

        # No pair has two offsets, so one nudge serves them all.
        nudges = np.eye(len(_SIGMAS) + 1)[:, np.arange(len(x)).clip(max=len(_SIGMAS))]
        by_x = slopes([self._misses(each, self._rays(each), way) for each in x + _NUDGE * nudges])
        by_offsets = by_x[..., -1:] * np.eye(len(x) - len(_SIGMAS))[self.owners, None]
        by_x = np.concatenate([by_x[..., :-1], by_offsets], axis=-1)
        by_way = np.linalg.qr(slopes([self._misses(x, rays, way + _NUDGE * other) for other in aside]))[0]
        return (by_x - by_way @ (by_way.swapaxes(1, 2) @ by_x)).reshape(-1, len(x)), (root * misses).ravel()

    def _misses(self, x: np.ndarray, rays: np.ndarray, way: np.ndarray) -> np.ndarray:
        """In pixels, or a longer lens would always fit better.

        A pair's tracks share one divisor, so that one at the epipole does no harm.
        """
        lines = rays[0] @ np.cross(way[:, None], np.eye(3))
        squares = (self._weights * (lines[..., 0] ** 2 + lines[..., 1] ** 2)).sum(axis=1, keepdims=True)
        scales = self._focal_px * (1 + x[FOCAL]) * np.sqrt(self._weights.sum(axis=1, keepdims=True) / squares)
        return scales * np.einsum("pni,pni->pn", lines, rays[1])

    def _rays(self, x: np.ndarray) -> np.ndarray:
        """(2, pairs, tracks, 3): before and after, both on the plane z = 1 of the camera before."""
        mount, spans_s = self.mount(x), self._times_s + x[_OFFSETS][self.owners, None]

        def turns(times_s: np.ndarray) -> np.ndarray:
            felt = self._gain * (1 + x[_GAIN]) * self._gyro.turns(times_s)
            return (felt - np.diff(times_s)[..., None] * x[_BIAS]) @ mount

        slices = turns(np.linspace(spans_s[:, 0], spans_s[:, 1], _SLICES + 1, axis=1)).reshape(-1, 3)
        slices = Rotation.from_rotvec(slices).as_matrix().reshape(-1, _SLICES, 3, 3)
        rates = turns(spans_s[..., None] + (-_RATE_S / 2, _RATE_S / 2)) / _RATE_S
        lens = replace(corrected_lens(self._camera, x), readout_s=0.0)
        late_s = (self._camera.readout_s + x[READOUT_S]) * (self._pixels[..., 1:] / lens.pinhole.height - 0.5)
        rays = self._unproject(lens)
        rays = rays + late_s * (rays @ np.cross(rates, np.eye(3)))
        rays[:, 1] = rays[:, 1] @ reduce(np.matmul, slices.swapaxes(0, 1)).swapaxes(1, 2)
        return (rays / rays[..., 2:].clip(min=0.2)).swapaxes(0, 1)

    def _on_plane(self, camera: Camera) -> np.ndarray:
        points = np.nan_to_num(camera.unproject(self._pixels.reshape(-1, 2))).clip(-4 * MAX_RAY, 4 * MAX_RAY)
        return np.column_stack([points, np.ones(len(points))]).reshape(*self._pixels.shape[:-1], 3)


def _spans(burst: Burst) -> Iterator[tuple[list[int], np.ndarray]]:
    """Pairs of frames, each as far apart as leaves enough tracks; and those tracks' pixels in both."""
    for a in range(0, len(burst.ids), PINNED_EVERY):
        for b in (a + span for span in _SPANS if a + span < len(burst.ids)):
            matches = np.array(burst.matches(a, b))
            if matches.shape[1] >= max(_LEAST_TRACKS, 0.4 * len(burst.ids[a])):
                yield [a, b], matches
                break


def _ways(rays: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(pairs, 3, 3): the direction of travel that leaves the least misses, then two others."""
    a, b = rays
    normals, across = np.cross(a, b), np.cross(a[:, :, None], np.eye(3)[:2]).reshape(len(a), -1, 3)
    spread = (weights.repeat(2, axis=1)[..., None] * across).swapaxes(1, 2) @ across
    whiten = np.linalg.inv(np.linalg.cholesky(spread + 1e-9 * np.eye(3)))
    scatter = whiten @ (weights[..., None] * normals).swapaxes(1, 2) @ normals @ whiten.swapaxes(1, 2)
    ways = np.linalg.eigh(scatter)[1].swapaxes(1, 2) @ whiten
    return ways / np.linalg.norm(ways, axis=2, keepdims=True)
