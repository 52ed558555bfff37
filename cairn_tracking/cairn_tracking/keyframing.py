"""When a frame becomes a keyframe."""

import math

from cairn_core.geometry import invert
from cairn_tracking.corrections import READOUT_S
from cairn_tracking.odometer import Odometer
from cairn_tracking.outside import Outside
from cairn_tracking.rgbd.depth_camera import DepthCamera
from cairn_tracking.rgbd.visual import DepthVisual
from cairn_tracking.state import pose_of
from cairn_tracking.tracks import Tracks

_MIN_SURVIVING_SHARE = 0.6
_MIN_STEP_S = 0.14
_START_STEP_S = 0.35  # before scale is known, the IMU needs short legs more than parallax
_BARE_STEP_S = 2.0  # each keyframe looks for corners again
_LONGEST_LEG_S = 20.0
_MOST_HASTE = 3.0
_NOTABLE_SKEW_RAD, _SKEWED_PATIENCE = 0.009, 2.0


def wants_keyframe(
    stamp_ns: int, odometer: Odometer, tracks: Tracks, depth: DepthCamera | None, parallax_rad: float
) -> bool:
    drafts = odometer.window.drafts
    since_s = (stamp_ns - drafts[-1].stamp_ns) * 1e-9 if drafts else math.inf
    if odometer.keyframe_due:
        return True
    if since_s < _MIN_STEP_S or odometer.parked:
        return False
    if depth and drafts and odometer.metric:
        if depth.skipped:
            return False
        # A slow camera gets its keyframe early, since a loss would take the poses of its whole leg along.
        if _has_new_depth(odometer, depth, parallax_rad / min(max(since_s, 1.0), _MOST_HASTE)):
            return True
        if tracks.bare:
            return since_s > _BARE_STEP_S
        if isinstance(odometer, DepthVisual):  # its tracks cannot tell a turn from parallax
            return tracks.surviving_share() < _MIN_SURVIVING_SHARE or since_s > _LONGEST_LEG_S
    # A rolling shutter skews a frame that turns, so such a one waits a little for a calmer one.
    skew_rad = abs(odometer.window.corrections[READOUT_S]) * math.hypot(*odometer.turn_rate_rad_s)
    patience = _SKEWED_PATIENCE if skew_rad > _NOTABLE_SKEW_RAD else 1.0
    return (
        not drafts
        or (not odometer.metric and since_s > _START_STEP_S)
        or tracks.surviving_share() < _MIN_SURVIVING_SHARE
        or tracks.parallax_rad() > parallax_rad * patience
    )


def _has_new_depth(odometer: Odometer, depth: DepthCamera, parallax_rad: float) -> bool:
    window = odometer.window
    moved = invert(pose_of(window.drafts[-1].state)) @ pose_of(odometer.state)
    moved = invert(window.body_from_camera) @ moved @ window.body_from_camera
    return (not isinstance(odometer, Outside) and depth.stale) or depth.has_moved(moved, parallax_rad)
