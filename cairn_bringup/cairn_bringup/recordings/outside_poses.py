"""A trajectory from a file, sampled at the frames' times."""

from pathlib import Path

import numpy as np

from cairn_core.errors import InputError
from cairn_core.geometry import Pose, interpolate
from cairn_core.outside_odometry import too_far
from cairn_core.tum import read_poses

_SAME_TIME_NS = 500_000  # covers times that were written to the millisecond
_SMOOTH_NS = 250_000_000  # a drone's path is nearly straight for this long


class OutsidePoses:
    def __init__(self, path: Path):
        self.path = path
        stamps_ns, poses = read_poses(path)
        if refusal := too_far(poses, str(path)):
            raise InputError(refusal)
        self.stamps_ns, rows = np.unique(stamps_ns, return_index=True)
        self._poses = poses[rows]
        step_ns = float(np.median(np.diff(self.stamps_ns))) if len(rows) > 1 else 0.0
        # A fast stream may lose a few poses. Between separate photographs, not one can be guessed.
        self._longest_gap_ns = max(1.5 * step_ns, min(10 * step_ns, _SMOOTH_NS))

    def at(self, stamp_ns: int) -> Pose | None:
        """None beyond the file's ends and inside its gaps."""
        after = int(np.searchsorted(self.stamps_ns, stamp_ns))
        since_ns = stamp_ns - int(self.stamps_ns[after - 1]) if after else np.inf
        until_ns = int(self.stamps_ns[after]) - stamp_ns if after < len(self.stamps_ns) else np.inf
        if min(since_ns, until_ns) <= _SAME_TIME_NS:
            return self._poses[after - 1 if since_ns < until_ns else after]
        if since_ns + until_ns > self._longest_gap_ns:
            return None
        return interpolate(self._poses[after - 1], self._poses[after], since_ns / (since_ns + until_ns))
