"""Point-to-plane ICP: the map's points are projected into a depth image, and meet the surface on their pixel.

A flat wall leaves two shifts and a turn free, so the pose always has a prior. A change of pose is a turn in
the frame's own camera, then a shift in the model's.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.linalg

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose
from cairn_core.jit import kernel
from cairn_core.records import DepthFrame, ModelView
from cairn_core.sensed_depth import SensedDepth, depth_at
from cairn_tracking.changes import misfit, nudged

Surface = DepthFrame | ModelView | SensedDepth

# The model is a table with a row for each point.
POSITION, NORMAL, SIGMA = slice(0, 3), slice(3, 6), 6

MAX_FLOATING = 0.03  # in a match that rests on looks alone

_POINTS = 4800
_INDEPENDENT_POINTS = 200  # neighbouring pixels share their errors
_MIN_PAIRS = 30
_COARSE_STRIDE = 5
_MOST_ROUNDS = 30
_NORMAL_REACH = 3  # pixels
_MIN_NORMAL_COSINE = 0.5
_TUKEY_SIGMAS, _AGREE_SIGMAS = 4.0, 3.0
# A slack is added to each pair's sigma, as a share of its depth. It starts wide, to draw a poor guess in.
_FIRST_SLACKS = (0.004, 0.08)
_MOST_NOISE = 0.008  # more is a wrong match or a passer-by, and must not hold the gate open
_AGREE_SLACK, _FLOAT_SLACK = 0.003, 0.008
_LEAST_SLOPE = 0.02  # relief that is flatter, on average, holds no direction
_MIN_SHARED = 0.4  # of a direction's information, what the two sides' normals must have in common


class Alignment(NamedTuple):
    model_from_frame: Pose
    information: np.ndarray  # (6, 6), from the surfaces alone
    overlap: float  # the share of the model's points that fall on the frame's depth
    agreeing: float  # the share of those that lie on its surface
    floating: float  # and of those that it sees through: much of a wrong match agrees, but some floats
    free: int  # directions that the surfaces leave to the prior
    noise: float  # of a usual pair, as a share of its depth


def align(frame: Surface, model: np.ndarray, model_from_frame: Pose, covariance: np.ndarray) -> Alignment:
    """From a guess, which is also the prior, and its (6, 6) covariance. `model` is from `points_of`."""
    pose, stiffness = model_from_frame, np.linalg.inv(covariance)
    typical_m = float(np.abs(model[:, 2]).mean()) if len(model) else 1.0
    units = np.repeat([1.0, typical_m], 3)  # in which a turn and a shift move the image alike
    slack = float(np.clip(np.sqrt((covariance.diagonal() / units**2).sum()), *_FIRST_SLACKS))
    images, coarse = (frame.depth_m, frame.sigma_m), model[::_COARSE_STRIDE].copy()
    depth_m, sigma_m = (np.require(image, np.float32, ["C", "W"]) for image in images)
    lens, fine = _lens(frame.view), False
    for rounds_left in range(_MOST_ROUNDS, 0, -1):
        points = model if fine else coarse
        rows, misses, fallen, agreeing, floating = _pair_up(points, pose, depth_m, sigma_m, lens, slack)
        if len(rows) < _MIN_PAIRS:
            if fine:
                overlap = fallen / max(len(model), 1)
                return Alignment(model_from_frame, np.zeros((6, 6)), overlap, 0.0, 0.0, 6, 0.0)
            fine = True
            continue
        information, gradient, free = _normal_equations(rows, units)
        step = np.linalg.solve(
            information + stiffness, -gradient - stiffness @ misfit(model_from_frame, pose)
        )
        pose, moved = nudged(pose, step), float(np.linalg.norm(step / units))
        noise = min(1.5 * float(np.partition(misses, len(misses) // 2)[len(misses) // 2]) + 1e-5, _MOST_NOISE)
        if fine and slack < 1.5 * noise and moved < 0.3 * noise:
            break
        # The gate closes as the pose settles, down to what the pairs show of their own noise.
        slack = max(min(noise, slack), slack / 3, min(moved, slack))
        fine = fine or slack < 2 * noise > 2 * moved or rounds_left < 4
    shares = fallen / len(points), agreeing / fallen, floating / fallen
    return Alignment(pose, information, *shares, free, noise)


def points_of(surface: Surface) -> np.ndarray:
    """(N, 7) on a grid, where the surface is smooth all round."""
    view, known = surface.view, surface.depth_m > 0
    if not known.any():
        return np.empty((0, 7))
    # The noisier the depth, the wider the patch that a normal needs.
    noise_px = view.fx * np.median(surface.sigma_m[known][::17] / surface.depth_m[known][::17])
    depth_m, sigma_m = (np.require(i, np.float32, ["C", "W"]) for i in (surface.depth_m, surface.sigma_m))
    return _fit_planes(
        depth_m, sigma_m, _lens(view), grid_step(view), 1 + int(noise_px > 0.2) + int(noise_px > 1)
    )


def grid_step(view: Pinhole) -> int:
    return max(1, round(math.sqrt(view.width * view.height / _POINTS)))


def warm_up_icp() -> None:
    ones = np.ones((16, 16), np.float32)
    surface = SensedDepth(Pinhole(16, 16, 16.0, 16.0, 8.0, 8.0), ones, ones, 0.0)
    align(surface, points_of(surface), np.eye(4), np.eye(6))


def _lens(view: Pinhole) -> np.ndarray:
    return np.array([view.fx, view.fy, view.cx, view.cy], float)


def _normal_equations(rows: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Information and gradient, without the directions that are free; and how many those are.

    Noisy normals seem to hold a flat wall in every direction. But the frame's noise is not the model's, so
    only what the two sides' normals have in common counts.
    """
    sums = rows[:, :6].T @ rows * (_INDEPENDENT_POINTS / max(len(rows), _INDEPENDENT_POINTS))
    own, gradient, shared = sums[:, :6], sums[:, 6], sums[:, 7:]
    padded = own + np.diag(_LEAST_SLOPE**2 * np.trace(own[3:, 3:]) * (units[3] / units) ** 2)
    shares, directions = scipy.linalg.eigh((shared + shared.T) / 2, padded, check_finite=False)
    held = directions[:, shares > _MIN_SHARED]
    onto_held = held @ held.T @ padded
    return onto_held.T @ own @ onto_held, onto_held.T @ gradient, 6 - held.shape[1]


@kernel
def _pair_up(
    model: np.ndarray,
    pose: np.ndarray,
    depth_m: np.ndarray,
    sigma_m: np.ndarray,
    lens: np.ndarray,
    slack: float,
) -> tuple[np.ndarray, np.ndarray, int, int, int]:
    """For each pair inside the gates, weighted: its Jacobian, error, and Jacobian by the frame's normal.

    Then their errors as shares of their depths; and how many points fall on the frame, agree and float.
    """
    rows, misses = np.empty((len(model), 13)), np.empty(len(model))
    p, n, m = np.empty(3), np.empty(3), np.empty(3)  # the point, its normal and the frame's, in the frame
    pairs = fallen = agreeing = floating = 0
    for index in range(len(model)):
        for i in range(3):
            p[i] = n[i] = 0.0
            for k in range(3):
                p[i] += pose[k, i] * (model[index, k] - pose[k, 3])
                n[i] += pose[k, i] * model[index, 3 + k]
        x, y = p[0] / p[2], p[1] / p[2]
        u, v, facing = lens[0] * x + lens[2], lens[1] * y + lens[3], n[0] * x + n[1] * y + n[2]
        z = depth_at(depth_m, u, v) if p[2] > 0 and facing < 0 else 0.0
        if z == 0:
            continue
        row, column, reach = int(v + 0.5), int(u + 0.5), _NORMAL_REACH
        error, variance = facing * (z - p[2]), model[index, SIGMA] ** 2 + sigma_m[row, column] ** 2
        fallen += 1
        agreeing += error**2 < _AGREE_SIGMAS**2 * (variance + (_AGREE_SLACK * z) ** 2)
        floating += error < -_AGREE_SIGMAS * math.sqrt(variance + (_FLOAT_SLACK * z) ** 2)
        spread = math.sqrt(variance + (slack * z) ** 2)
        if abs(error) > _TUKEY_SIGMAS * spread or abs(z - p[2]) > 4 * _TUKEY_SIGMAS * spread:
            continue
        if not (reach <= row < depth_m.shape[0] - reach and reach <= column < depth_m.shape[1] - reach):
            continue
        m[0] = (1 / depth_m[row, column - reach] - 1 / depth_m[row, column + reach]) * lens[0] / (2 * reach)
        m[1] = (1 / depth_m[row - reach, column] - 1 / depth_m[row + reach, column]) * lens[1] / (2 * reach)
        m[2] = -1 / z - m[0] * x - m[1] * y
        unit = 1 / math.sqrt(m[0] ** 2 + m[1] ** 2 + m[2] ** 2)
        if not unit * (m[0] * n[0] + m[1] * n[1] + m[2] * n[2]) > _MIN_NORMAL_COSINE:  # a hole gives NaN
            continue
        weight = (1.0 - (error / (_TUKEY_SIGMAS * spread)) ** 2) / spread  # the root of Tukey's
        p[0], p[1], p[2] = x * z, y * z, z
        for i in range(3):
            j, k = (i + 1) % 3, (i + 2) % 3
            rows[pairs, i] = weight * (p[j] * n[k] - p[k] * n[j])
            rows[pairs, 3 + i] = weight * model[index, 3 + i]
            rows[pairs, 7 + i] = weight * unit * (p[j] * m[k] - p[k] * m[j])
            rows[pairs, 10 + i] = weight * unit * (pose[i, 0] * m[0] + pose[i, 1] * m[1] + pose[i, 2] * m[2])
        rows[pairs, 6], misses[pairs] = weight * error, abs(error) / z
        pairs += 1
    return rows[:pairs], misses[:pairs], fallen, agreeing, floating


@kernel
def _fit_planes(
    depth_m: np.ndarray, sigma_m: np.ndarray, lens: np.ndarray, step: int, gap: int
) -> np.ndarray:
    """To the inverse depths of 5 x 5 pixels that lie `gap` apart, every `step` pixels."""
    height, width = depth_m.shape
    points, count = np.empty(((height // step + 1) * (width // step + 1), 7)), 0
    for row in range(2 * gap, height - 2 * gap, step):
        for column in range(2 * gap, width - 2 * gap, step):
            mean = across = down = squares = 0.0
            for j in range(-2, 3):
                for i in range(-2, 3):
                    w = 1 / float(depth_m[row + j * gap, column + i * gap])
                    mean, squares = mean + w / 25, squares + w * w
                    across, down = across + i * w / 50, down + j * w / 50
            z, sigma = float(depth_m[row, column]), float(sigma_m[row, column])
            rough_m = z * z * math.sqrt(abs(squares - 25 * mean**2 - 50 * (across**2 + down**2)) / 22)
            if not rough_m < 2 * sigma + 0.5 * z / lens[0]:  # a hole gives NaN
                continue
            x, y = (column - lens[2]) / lens[0], (row - lens[3]) / lens[1]
            a, b = across * lens[0] / gap, down * lens[1] / gap
            c = mean - a * x - b * y
            unit = -1 / math.sqrt(a * a + b * b + c * c)
            point = points[count]
            point[0], point[1], point[2] = x * z, y * z, z
            point[3], point[4], point[5], point[SIGMA] = a * unit, b * unit, c * unit, max(sigma, rough_m)
            count += 1
    return points[:count]
