"""Errors against a simulated flight's truth."""

import numpy as np
from scipy.spatial.transform import Rotation

from cairn_core.geometry import make_pose, transform_points
from cairn_core.tum import read_poses


def fit(positions_m, true_m):
    """truth_from_run by a rigid fit, and the RMS error that is left."""
    rotation = Rotation.align_vectors(true_m - true_m.mean(0), positions_m - positions_m.mean(0))[
        0
    ].as_matrix()
    truth_from_run = make_pose(rotation, true_m.mean(0) - rotation @ positions_m.mean(0))
    return truth_from_run, np.sqrt(
        np.mean(np.sum((transform_points(truth_from_run, positions_m) - true_m) ** 2, 1))
    )


def fit_to_flight(flight, stamps_ns, poses):
    true_ns, true = read_poses(flight / "truth.tum")
    true_m = [np.interp(stamps_ns - true_ns[0], true_ns - true_ns[0], axis) for axis in true[:, :3, 3].T]
    return fit(poses[:, :3, 3], np.transpose(true_m))
