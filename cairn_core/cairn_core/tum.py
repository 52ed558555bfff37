"""Trajectories in TUM's format: a row of `t x y z qx qy qz qw` for each pose, in seconds and metres."""

from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np

from cairn_core.calibration_checks import RIGID_TOLERANCE
from cairn_core.errors import InputError
from cairn_core.geometry import Pose, pose_from_row, row_from_pose
from cairn_core.tables import SECONDS, measured, read_table

_COLUMNS = {axis: rf"(t|p|p rs r|(.* )?(pos|position|translation))? ?{axis}( m)?" for axis in "xyz"} | {
    f"q{axis}": rf"(q|q rs|(.* )?(quat|quaternion|orientation|rotation)) ?{axis}" for axis in "xyzw"
}


def read_poses(path: Path) -> tuple[np.ndarray, Pose]:
    """(N,) int64 stamps in nanoseconds and (N, 4, 4) poses, in the file's order. A row with NaN is a gap."""
    stamps_ns, rows = map(np.array, read_table(path, _COLUMNS, SECONDS, measured))
    known = np.isfinite(rows).all(axis=1)
    if not known.any():
        raise InputError(f"Every pose in {path} has NaN in it. Give poses from a run that kept its track.")
    stamps_ns, rows = stamps_ns[known], rows[known]
    lengths = np.hypot.reduce(rows[:, 3:], axis=1)
    for index in np.flatnonzero(abs(lengths - 1) > RIGID_TOLERANCE):
        raise InputError(
            f"{path}: the quaternion at {stamps_ns[index] / SECONDS:.3f} s has length {lengths[index]:.3g}, "
            f"not 1. Write each row as: seconds {' '.join(_COLUMNS)}."
        )
    return stamps_ns, pose_from_row(rows)


def write_poses(path: Path, stamps_ns: Sequence[int] | np.ndarray, poses: Pose) -> None:
    with path.open("w") as file:
        for stamp_ns, row in zip(stamps_ns, row_from_pose(np.asarray(poses)).tolist(), strict=True):
            values = " ".join(f"{value:.9f}" for value in row)
            file.write(f"{Decimal(int(stamp_ns)).scaleb(-9):.9f} {values}\n")
