"""A frame's pose from its anchors: Gauss-Newton on SE(3), with the IMU's prediction as a prior."""

import math
from typing import NamedTuple

import numpy as np

from cairn_core.geometry import Pose
from cairn_core.jit import kernel
from cairn_tracking.reprojection import Anchors, pose_jacobian
from cairn_tracking.short import shared
from cairn_tracking.small import apply, identity, inverse, mul
from cairn_tracking.state import CHANGE, changed

_HUBER_SIGMAS = 2.0
_AGREE_SIGMAS = 5.0
_MIN_AGREEING = 8
_MIN_AGREEING_SHARE = 0.25


class AnchorSet(NamedTuple):
    """Anchors as one keyframe's camera saw them, sorted by track."""

    tracks: np.ndarray
    points: np.ndarray  # (N, 2) on the plane z = 1
    depths: Anchors
    odom_from_camera: Pose


class Fix(NamedTuple):
    change: np.ndarray  # (6,) turn and position, from the prediction
    information: np.ndarray  # (6, 6), from the anchors alone
    disagreeing: np.ndarray  # tracks


def locate(
    anchors: AnchorSet,
    tracks: np.ndarray,
    points: np.ndarray,
    predicted: np.ndarray,
    covariance: np.ndarray,
    body_from_camera: Pose,
    sigma: float | np.ndarray,
) -> Fix | None:
    """Accepts on evidence, never on the size of the correction: a cap would lock a drift in.

    `sigma` is the points' noise, for all or for each.
    """
    known, seen = shared(anchors.tracks, tracks)
    depths = anchors.depths
    voters = depths.have_depth()[known]
    if np.count_nonzero(voters) < _MIN_AGREEING:
        return None
    table = np.column_stack([anchors.points, depths.inverse_depth, depths.inverse_depth_sigma])[known]
    points = np.column_stack([points, np.full(len(points), sigma)])[seen]
    change, information, errors = _fit(
        table, anchors.odom_from_camera, points, predicted, covariance.copy(), body_from_camera
    )
    agree = errors < _AGREE_SIGMAS
    if np.count_nonzero(agree & voters) < max(_MIN_AGREEING, _MIN_AGREEING_SHARE * np.count_nonzero(voters)):
        return None
    return Fix(change, information, tracks[seen[~agree]])


@kernel
def _fit(
    anchors: np.ndarray,
    host: np.ndarray,
    points: np.ndarray,
    predicted: np.ndarray,
    covariance: np.ndarray,
    mount: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The change, its information, and each point's error in sigmas."""
    stiffness, change, errors = inverse(covariance), np.zeros((1, CHANGE)), np.empty(len(points))
    for _ in range(10):
        state, body = changed(predicted.reshape(1, -1), change)[0], identity(4)
        for i in range(9):
            body[i // 3, i % 3], body[i // 3, 3] = state[i], state[9 + i // 3]
        normal = _linearise(anchors, host, points, mul(body, mount), mount, errors)
        hessian, gradient = stiffness.copy(), apply(stiffness, change[0])
        for i in range(6):
            gradient[i] += normal[i, 6]
            for j in range(6):
                hessian[i, j] += normal[i, j]
        step, promised = apply(inverse(hessian), gradient), 0.0
        for i in range(6):
            change[0, i] -= step[i]
            promised += step[i] * gradient[i]
        if promised < 4.0:
            break
    return change[0, :6], normal[:, :6], errors


@kernel
def _linearise(
    anchors: np.ndarray,
    host: np.ndarray,
    points: np.ndarray,
    camera: np.ndarray,
    mount: np.ndarray,
    errors: np.ndarray,
) -> np.ndarray:
    """(6, 7): the Hessian, then the gradient."""
    normal, row, point, by_point = np.zeros((6, 7)), np.empty(7), np.empty(3), np.empty(3)
    baseline_m2 = 0.0
    for k in range(3):
        baseline_m2 += (host[k, 3] - camera[k, 3]) ** 2
    for n in range(len(anchors)):
        a, b, rho = anchors[n, 0], anchors[n, 1], anchors[n, 2]
        point[:] = 0.0
        for k in range(3):
            along = host[k, 0] * a + host[k, 1] * b + host[k, 2] + rho * (host[k, 3] - camera[k, 3])
            for i in range(3):
                point[i] += camera[k, i] * along
        x, y, z = point[0], point[1], max(point[2], 1e-3)
        # Two sightings' noise, and the anchor's own as far as the baseline shows it.
        spread = math.sqrt(2.0 * points[n, 2] ** 2 + baseline_m2 * anchors[n, 3] ** 2)
        errors[n] = math.hypot(x / z - points[n, 0], y / z - points[n, 1]) / spread
        weight = math.sqrt(_HUBER_SIGMAS / max(errors[n], _HUBER_SIGMAS)) / spread if z > 0.05 else 0.0
        for axis in range(2):
            at = point[axis] / z
            by_point[axis], by_point[1 - axis], by_point[2] = weight / z, 0.0, -weight * at / z
            pose_jacobian(by_point, x, y, z, rho, camera, mount, row)
            row[6] = weight * (at - points[n, axis])
            for i in range(6):
                for j in range(7):
                    normal[i, j] += row[i] * row[j]
    return normal
