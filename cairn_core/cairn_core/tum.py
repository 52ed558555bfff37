"""Trajectories in TUM's format: a row of `t x y z qx qy qz qw` for each pose, in seconds and metres."""

from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np

from cairn_core.errors import InputError
from cairn_core.geometry import Pose, pose_from_row, row_from_pose
from cairn_core.tables import SECONDS, number, read_table

_COLUMNS = "seconds x y z qx qy qz qw"
_UNIT_TOLERANCE = 0.02  # passes a quaternion that was written with two decimals


def read_poses(path: Path) -> tuple[np.ndarray, Pose]:
    """(N,) int64 stamps in nanoseconds and (N, 4, 4) poses, in the file's order."""
    stamps_ns, cells = read_table(path, _COLUMNS, SECONDS, number)
    rows = np.array(cells)
    lengths = np.linalg.norm(rows[:, 3:], axis=1)
    for index in np.flatnonzero(abs(lengths - 1) > _UNIT_TOLERANCE):
        raise InputError(
            f"{path}: the quaternion at {stamps_ns[index] / SECONDS:.3f} s has length {lengths[index]:.3g}, "
            f"not 1. Write each row as: {_COLUMNS}."
        )
    return np.array(stamps_ns, np.int64), pose_from_row(rows)


def write_poses(path: Path, stamps_ns: Sequence[int] | np.ndarray, poses: Pose) -> None:
    with path.open("w") as file:
        for stamp_ns, row in zip(stamps_ns, row_from_pose(np.asarray(poses)).tolist(), strict=True):
            values = " ".join(f"{value:.9f}" for value in row)
            file.write(f"{Decimal(int(stamp_ns)).scaleb(-9):.9f} {values}\n")
