"""After landing: segments that share no wall are joined by the IMU alone, where that is sure enough.

In flight, dead reckoning across a loss knows the velocity at one end only. Knowing both makes it
several times as good.
"""

import itertools
from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from cairn_core.geometry import GRAVITY_M_S2, invert
from cairn_core.rig import ImuNoise
from cairn_tracking.changes import upright
from cairn_tracking.draft import Draft
from cairn_tracking.legs import delta_from
from cairn_tracking.state import MOTION, OFFSET_S, POSITION, VELOCITY, make_state, pose_of

_MAX_SIGMA_M = 0.12


def bridge(drafts: Sequence[Draft], segments: np.ndarray, noise: ImuNoise) -> list[tuple[float, float]]:
    """Moves and relabels in place. Returns the length in seconds and the sigma in metres of each bridge."""
    made = []
    for index, (before, after) in enumerate(itertools.pairwise(drafts), 1):
        span_ns = before.stamp_ns, after.stamp_ns
        lost_s = (span_ns[1] - span_ns[0]) * 1e-9
        if (
            after.linked
            and segments[index] != segments[index - 1]
            and (sigma_m := _sigma_m(lost_s, noise)) < _MAX_SIGMA_M
        ):
            densities = np.array(astuple(noise))
            reckoned = delta_from(before.state, before.at_rest, after.imu, span_ns, densities).predict(
                before.state
            )
            move = upright(pose_of(reckoned) @ invert(pose_of(after.state)), after.state[POSITION])
            members = np.flatnonzero(segments == segments[index])
            for draft in (drafts[member] for member in members.tolist()):
                draft.state = make_state(
                    move @ pose_of(draft.state), draft.state[MOTION], draft.state[OFFSET_S]
                )
                draft.state[VELOCITY] = move[:3, :3] @ draft.state[VELOCITY]
            segments[members] = segments[index - 1]
            made.append((lost_s, sigma_m))
    return made


def _sigma_m(lost_s: float, noise: ImuNoise) -> float:
    """On each axis, from the accelerometer's noise and from the tilt that the gyro's lets in."""
    tilting = (GRAVITY_M_S2 * noise.gyro_rad_s_rthz) ** 2 + noise.accel_walk_m_s3_rthz**2
    return float(np.sqrt(noise.accel_m_s2_rthz**2 * lost_s**3 / 12 + tilting * lost_s**5 / 720))
