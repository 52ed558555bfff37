"""Which keyframes a keyframe is matched against. Poses are stacks of `other_from_reference`."""

import numpy as np

from cairn_core.camera import Pinhole
from cairn_depth.parallax import PARALLAX_BY_AXIS

_MIN_PARALLAX_RAD = 0.01
_MAX_PARALLAX_RAD = 0.6
_MIN_AXIS_COSINE = 0.7
_MIN_BASELINE_M = 0.05


def within_reach(offsets_m: np.ndarray, typical_m: float) -> np.ndarray:
    """A mask of the cameras, by their (N, 3) offsets from the reference, that `choose` need look at."""
    return np.linalg.norm(offsets_m, axis=1) * min(PARALLAX_BY_AXIS) < _MAX_PARALLAX_RAD * typical_m


def choose(
    poses: np.ndarray, apart: np.ndarray, view: Pinhole, typical_m: float, far_rad: float
) -> list[int]:
    """Two near ones, which settle which brick, and two far ones for precision; on all sides if possible.

    `apart` counts the keyframes between each and the reference.
    """
    centres = _centres(poses)
    sideways = centres * PARALLAX_BY_AXIS
    lengths = np.linalg.norm(sideways, axis=1) + 1e-9
    parallax, directions = lengths / typical_m, sideways / lengths[:, None]
    worth = _overlap(poses, view, typical_m) * (poses[:, 2, 2] > _MIN_AXIS_COSINE)
    worth *= (parallax > _MIN_PARALLAX_RAD) & (parallax < _MAX_PARALLAX_RAD) & (worth > 0.2)
    worth *= np.where(apart > 12, 0.6, 1.0)  # another pass over the wall has drifted against this one
    chosen: list[int] = []
    for wanted_rad in (far_rad / 3, far_rad):
        score = worth / (1 + np.log(parallax / wanted_rad) ** 2)
        for _ in range(2):
            score[chosen] = 0
            if score.any():
                chosen.append(int(score.argmax()))
                score *= 1.2 - directions @ directions[chosen[-1]]
    return chosen


def closest(poses: np.ndarray) -> list[int]:
    """Up to three that look the same way from nearby, for when the scene's distance is not yet known."""
    distances_m = np.linalg.norm(_centres(poses), axis=1)
    usable = np.flatnonzero((distances_m > _MIN_BASELINE_M) & (poses[:, 2, 2] > _MIN_AXIS_COSINE))
    usable = usable[np.argsort(distances_m[usable], kind="stable")[:3]]
    return [int(i) for i in usable if distances_m[i] < 4 * distances_m[usable[0]]]


def parallax_m(poses: np.ndarray) -> float:
    """The one sideways move that would measure as precisely as all of these together."""
    return float(np.linalg.norm(_centres(poses) * PARALLAX_BY_AXIS))


def _centres(poses: np.ndarray) -> np.ndarray:
    return -np.einsum("nij,ni->nj", poses[:, :3, :3], poses[:, :3, 3])


def _overlap(poses: np.ndarray, view: Pinhole, typical_m: float) -> np.ndarray:
    """The share of the reference's view that each sees, were it all at the typical depth."""
    half = np.array([view.width / view.fx, view.height / view.fy]) / 2
    x, y = np.meshgrid(np.linspace(-0.9, 0.9, 7) * half[0], np.linspace(-0.9, 0.9, 5) * half[1])
    points = typical_m * np.stack([x.ravel(), y.ravel(), np.ones(x.size)])
    seen = poses[:, :3, :3] @ points + poses[:, :3, 3:]
    return (np.abs(seen[:, :2]) < half[:, None] * seen[:, 2:]).all(1).mean(1)
