"""Least squares for many projectors at once: starts, subsets of the points, or draws of the noise.

Beside the rotation, the unknowns are the pixel of the points' middle, the log of the pixels per metre there,
and the lens: the log of the throw ratio, and the shift. A change of lens then leaves the picture nearly in
place, so the valley that points on one plane leave open is nearly straight.
"""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from cairn_core.geometry import invert, make_pose
from cairn_export.projection.projector import Projector, axis_px

LENS = slice(3, 6)
_ROUNDS = 80
_SETTLED = 1e-3  # a gain in the sum of squares


class Trials(NamedTuple):
    """What each of B fits is to match."""

    pixels: np.ndarray  # (B, N, 2)
    weights: np.ndarray  # (B, N) one over a pick's sigma; 0 leaves it out
    lens: np.ndarray  # (B, 3) what the lens is believed to be
    lens_sigmas: np.ndarray  # (B, 3)

    @staticmethod
    def of(pixels: np.ndarray, weights: np.ndarray, lens: np.ndarray, lens_sigmas: np.ndarray) -> "Trials":
        """Only `weights` needs its first axis."""
        count = len(weights)
        lenses = (np.broadcast_to(row, (count, 3)) for row in (lens, lens_sigmas))
        return Trials(np.broadcast_to(pixels, (*weights.shape, 2)), weights, *lenses)

    def take(self, which: np.ndarray) -> "Trials":
        return Trials(*(column[which] for column in self))


class Fits(NamedTuple):
    rotations: np.ndarray  # (B, 3, 3) from the model to the projector
    unknowns: np.ndarray  # (B, 6)
    costs: np.ndarray  # (B,) sums of squares, in sigmas

    def take(self, which: np.ndarray) -> "Fits":
        return Fits(*(column[which] for column in self))


class Fitter:
    def __init__(self, points_m: np.ndarray, size_px: tuple[int, int]):
        self._middle_m, self._size_px = points_m.mean(0), size_px
        self._points_m = points_m - self._middle_m

    def fit(self, trials: Trials, start_lenses: np.ndarray) -> Fits:
        """For each trial, the best fit from any of its (B, S, 3) lenses."""
        count, starts = start_lenses.shape[:2]
        trials = trials.take(np.arange(count).repeat(starts))
        poses = map(self._start, trials.pixels, trials.weights > 0, start_lenses.reshape(-1, 3))
        rotations, unknowns = map(np.array, zip(*poses, strict=True))
        with np.errstate(all="ignore"):  # a wild step only costs more than it gains
            fits = self._descend(trials, rotations, unknowns)
        return fits.take(starts * np.arange(count) + fits.costs.reshape(count, starts).argmin(1))

    def projector(self, fits: Fits, index: int) -> Projector:
        rotation, unknowns = fits.rotations[index], fits.unknowns[index]
        throw_ratio, shift = float(np.exp(unknowns[3])), unknowns[4:]
        ray_px = [*(unknowns[:2] - axis_px(self._size_px, shift)), throw_ratio * self._size_px[0]]
        pose = make_pose(rotation, ray_px / np.exp(unknowns[2]) - rotation @ self._middle_m)
        return Projector(self._size_px, throw_ratio, (float(shift[0]), float(shift[1])), invert(pose))

    def _start(self, pixels: np.ndarray, used: np.ndarray, lens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        focal_px, centre_px = np.exp(lens[0]) * self._size_px[0], axis_px(self._size_px, lens[1:])
        rays = (pixels[used] - centre_px) / focal_px
        try:
            found, turn, way = cv2.solvePnP(
                self._points_m[used], rays, np.eye(3), np.zeros(4), flags=cv2.SOLVEPNP_SQPNP
            )
        except cv2.error:  # the points or their pixels are on a line, or all but the same
            found = False
        if not found or not way[2, 0] > 0:
            return np.eye(3), np.full(6, np.nan)
        per_m = focal_px / way[2, 0]
        return cv2.Rodrigues(turn)[0], np.array([*(centre_px + per_m * way[:2, 0]), np.log(per_m), *lens])

    def _descend(self, trials: Trials, rotations: np.ndarray, unknowns: np.ndarray) -> Fits:
        """Levenberg and Marquardt's method. Fits drop out as they settle."""
        costs, residuals, slopes = self._compare(trials, rotations, unknowns)
        damping, going = np.full(len(costs), 1e-5), np.flatnonzero(np.isfinite(costs))
        for _ in range(_ROUNDS):
            if not len(going):
                break
            across = slopes[going].swapaxes(1, 2)
            normal = across @ slopes[going]
            normal += np.eye(9) * (damping[going, None, None] * normal + 1e-9)
            step = -np.linalg.solve(normal, across @ residuals[going, :, None])[..., 0]
            tried = (
                Rotation.from_rotvec(step[:, :3]).as_matrix() @ rotations[going],
                unknowns[going] + step[:, 3:],
            )
            found = self._compare(trials.take(going), *tried)
            gain = costs[going] - found[0]
            better = gain > 0
            for kept, new in zip((rotations, unknowns, costs, residuals, slopes), tried + found, strict=True):
                kept[going[better]] = new[better]
            settled = better & (gain < _SETTLED) & (damping[going] < 1e-6) | (damping[going] > 1e3)
            damping[going] = np.maximum(damping[going] * np.where(better, 0.1, 10.0), 1e-12)
            going = going[~settled]
        return Fits(rotations, unknowns, costs)

    def _compare(self, trials: Trials, rotations: np.ndarray, unknowns: np.ndarray) -> tuple[np.ndarray, ...]:
        """Costs, residuals and their slopes by a turn and the unknowns. A point behind the lens costs all."""
        turned_m = self._points_m @ rotations.swapaxes(1, 2)
        per_m, throw_ratio = np.exp(unknowns[:, 2:4]).T[..., None, None]
        centre_px = axis_px(self._size_px, unknowns[:, None, 4:])
        near = per_m / throw_ratio / self._size_px[0]
        depth = 1 + near * turned_m[..., 2:]  # over the middle's
        off_px = (per_m * turned_m[..., :2] + unknowns[:, None, :2] - centre_px) / depth

        by_point = np.zeros((*off_px.shape, 3))
        by_point[..., :2], by_point[..., 2] = (per_m / depth)[..., None] * np.eye(2), -off_px * near / depth
        slopes = np.empty((*off_px.shape, 9))
        slopes[..., :3] = np.cross(turned_m[:, :, None], by_point)
        slopes[..., 3:5] = np.eye(2) / depth[..., None]
        slopes[..., 6] = off_px * (1 - 1 / depth)
        slopes[..., 5] = per_m * turned_m[..., :2] / depth - slopes[..., 6]
        slopes[..., 7:] = (1 - 1 / depth)[..., None] * np.diag(np.multiply(self._size_px, (-1, 1)))

        count, weights = len(rotations), trials.weights[..., None]
        misfits = ((centre_px + off_px - trials.pixels) * weights).reshape(count, -1)
        residuals = np.hstack([misfits, (unknowns[:, LENS] - trials.lens) / trials.lens_sigmas])
        by_lens = np.eye(9)[6:] / trials.lens_sigmas[..., None]
        costs = (residuals**2).sum(1)
        costs[np.isnan(costs) | ((depth <= 0) & (weights > 0)).any((1, 2))] = np.inf
        return costs, residuals, np.hstack([(slopes * weights[..., None]).reshape(count, -1, 9), by_lens])
