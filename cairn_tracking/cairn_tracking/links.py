"""What ICP has measured of one keyframe's camera against another's, as the adjustment takes it."""

import numpy as np

from cairn_core.geometry import Pose, invert
from cairn_tracking.changes import by_ends, hats, misfit

# `root` squared is the information, of a change as in changes.py. Along a flat wall it has none.
LINK = np.dtype(
    [("earlier", "i8"), ("later", "i8"), ("earlier_from_later", "f8", (4, 4)), ("root", "f8", (6, 6))]
)

_MARGIN = 2.0  # errors of the lens and of the clocks are shared by all pixels
_CAUCHY_SIGMAS = 5.0


def make_link(earlier: int, later: int, earlier_from_later: Pose, information: np.ndarray) -> np.ndarray:
    """A table of one."""
    strengths, directions = np.linalg.eigh(information)
    root = (directions * np.sqrt(np.maximum(strengths, 0.0))).T / _MARGIN
    return np.array([(earlier, later, earlier_from_later, root)], LINK)


def renumbered(links: np.ndarray, by: int) -> np.ndarray:
    """Without those that then reach before the first node."""
    links = links[links["earlier"] + by >= 0]
    links["earlier"] += by
    links["later"] += by
    return links


def by_body(body: Pose, body_from_camera: Pose) -> np.ndarray:
    """(..., 6, 6): the change of a camera's pose for one of its body's."""
    jacobian = np.tile(np.eye(6), (*body.shape[:-2], 1, 1))
    jacobian[..., :3, :3] = body_from_camera[:3, :3].T
    jacobian[..., 3:, :3] = -body[..., :3, :3] @ hats(body_from_camera[None, :3, 3])[0]
    return jacobian


def compare(links: np.ndarray, bodies: Pose, by_change: np.ndarray, mount: Pose) -> tuple[float, np.ndarray]:
    """The cost, and (links, 6, 18) in sigmas: Jacobians for the mount's turn and each end, then the error.

    `by_change` (nodes, 6, 7) leads from a node's unknowns to the change of its body's pose.
    """
    cameras, ends = bodies @ mount, np.column_stack([links["earlier"], links["later"]])
    earlier_from_odom = invert(cameras[links["earlier"]])
    relative = earlier_from_odom @ cameras[links["later"]]
    by_cameras = by_ends(earlier_from_odom, relative)
    by_nodes = by_cameras @ (by_body(bodies, mount) @ by_change)[ends]
    errors = misfit(links["earlier_from_later"], relative)[:, :, None]
    rows = links["root"] @ np.dstack(
        [by_cameras[..., :3].sum(axis=1), by_nodes[:, 0], by_nodes[:, 1], errors]
    )
    excess = (rows[:, :, -1] ** 2).sum(axis=1) / _CAUCHY_SIGMAS**2
    return _CAUCHY_SIGMAS**2 * float(np.log1p(excess).sum()), rows / np.sqrt(1 + excess)[:, None, None]
