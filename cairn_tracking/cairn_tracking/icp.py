"""Point-to-plane ICP of a depth frame against a model view, with projective association.

A flat wall leaves two shifts and a turn free, so the pose always has a prior. A change of pose is a turn in
the frame's own camera, then a shift in the model view's.
"""

import math
from typing import NamedTuple

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose
from cairn_core.jit import kernel
from cairn_core.records import DepthFrame, Key, ModelView
from cairn_tracking.changes import misfit, nudged

_SAMPLES = 6000
_INDEPENDENT_SAMPLES = 200  # neighbouring pixels share their errors
_NORMAL_REACH = 3  # pixels
_MIN_NORMAL_COSINE = 0.5
_AGREE_SIGMAS = 3.0
# Added to each pair's sigma, as a share of its depth: wide at first, to draw a poor guess in.
_SLACKS = (0.03, 0.015, 0.008, 0.004, 0.003, 0.003, 0.003, 0.003)


class Alignment(NamedTuple):
    model_from_frame: Pose
    information: np.ndarray  # (6, 6), from the surfaces alone
    overlap: float  # the share of the frame's depths that fall on the model
    agreeing: float  # the share of those that lie on its surface


def align(frame: DepthFrame, model: ModelView, model_from_frame: Pose, covariance: np.ndarray) -> Alignment:
    """From a guess, which is also the prior, and its (6, 6) covariance."""
    points, normals, sigmas_m = _sample(frame)
    surface = np.dstack([model.normal, model.depth_m, model.sigma_m]).astype(np.float32)
    lens = np.array([model.view.fx, model.view.fy, model.view.cx, model.view.cy], float)
    pose, stiffness, counts = model_from_frame.copy(), np.linalg.inv(covariance), np.zeros(2)
    for slack in _SLACKS:
        normal = _linearise(points, normals, sigmas_m, pose, surface, lens, slack, counts)
        normal *= _INDEPENDENT_SAMPLES / max(counts[1], _INDEPENDENT_SAMPLES)
        gradient = normal[:, 6] + stiffness @ misfit(model_from_frame, pose)
        pose = nudged(pose, np.linalg.solve(normal[:, :6] + stiffness, -gradient))
    return Alignment(pose, normal[:, :6], counts[0] / max(len(points), 1), counts[1] / max(counts[0], 1))


def warm_up_icp() -> None:
    key, view, ones = Key(0, 0, 0), Pinhole(8, 8, 8.0, 8.0, 4.0, 4.0), np.ones((8, 8, 3), np.float32)
    images = ones[..., 0], ones[..., 0]
    align(DepthFrame(key, 0, view, *images, ones), ModelView(key, view, *images, ones), np.eye(4), np.eye(6))


def _sample(frame: DepthFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points, normals and sigmas on a grid, where the frame has depth all round."""
    (height, width), reach = frame.depth_m.shape, _NORMAL_REACH
    stride = max(1, round(math.sqrt(height * width / _SAMPLES)))
    grid = np.meshgrid(np.arange(reach, height - reach, stride), np.arange(reach, width - reach, stride))
    rows, columns = (axis.ravel() for axis in grid)
    steps = ((0, 0), (0, -reach), (0, reach), (-reach, 0), (reach, 0))
    cross = np.array([_points(frame.depth_m, frame.view, rows + j, columns + i) for j, i in steps])
    whole = (cross[:, :, 2] > 0).all(axis=0)
    middle, left, right, above, below = cross.compress(whole, axis=1)
    normals = np.cross(below - above, right - left)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return middle, normals, frame.sigma_m[rows[whole], columns[whole]].astype(float)


def _points(depth_m: np.ndarray, view: Pinhole, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    rays = np.column_stack([(columns - view.cx) / view.fx, (rows - view.cy) / view.fy, np.ones(len(rows))])
    return rays * depth_m[rows, columns, None]


@kernel
def _linearise(
    points: np.ndarray,
    normals: np.ndarray,
    sigmas_m: np.ndarray,
    pose: np.ndarray,
    surface: np.ndarray,
    lens: np.ndarray,
    slack: float,
    counts: np.ndarray,
) -> np.ndarray:
    """(6, 7): the Hessian, then the gradient. Counts the points that fall on the model, and that agree."""
    out, row, moved, turned = np.zeros((6, 7)), np.empty(7), np.empty(3), np.empty(3)
    counts[0] = counts[1] = 0.0
    for n in range(len(points)):
        p = points[n]
        for i in range(3):
            moved[i] = pose[i, 0] * p[0] + pose[i, 1] * p[1] + pose[i, 2] * p[2] + pose[i, 3]
        u, v = lens[0] * moved[0] / moved[2] + lens[2] + 0.5, lens[1] * moved[1] / moved[2] + lens[3] + 0.5
        if not (moved[2] > 0 and 0 <= u < surface.shape[1] and 0 <= v < surface.shape[0]):
            continue
        y, x = int(v), int(u)
        z = surface[y, x, 3]
        if not z > 0:
            continue
        counts[0] += 1
        spread = math.sqrt(sigmas_m[n] ** 2 + surface[y, x, 4] ** 2 + (slack * z) ** 2)
        facing, on_model = (
            surface[y, x, :3],
            ((x - lens[2]) / lens[0] * z, (y - lens[3]) / lens[1] * z, 1.0 * z),
        )
        error = cosine = 0.0
        for i in range(3):
            error += facing[i] * (moved[i] - on_model[i]) / spread
            turned[i] = pose[0, i] * facing[0] + pose[1, i] * facing[1] + pose[2, i] * facing[2]
            cosine += turned[i] * normals[n, i]
        if abs(error) > _AGREE_SIGMAS or abs(moved[2] - z) > 3 * _AGREE_SIGMAS * spread:
            continue
        counts[1] += 1
        if cosine < _MIN_NORMAL_COSINE:
            continue
        weight = 1.0 - (error / _AGREE_SIGMAS) ** 2  # the root of Tukey's
        for i in range(3):
            j, k = (i + 1) % 3, (i + 2) % 3
            row[i] = weight / spread * (p[j] * turned[k] - p[k] * turned[j])
            row[3 + i] = weight / spread * facing[i]
        row[6] = weight * error
        for i in range(6):
            for j in range(7):
                out[i, j] += row[i] * row[j]
    return out
