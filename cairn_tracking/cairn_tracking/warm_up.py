"""Compile or load tracking's kernels, so that none of that happens in flight."""

import numpy as np

from cairn_core.camera import Camera, Pinhole
from cairn_core.measurements import IMU, DepthImage
from cairn_core.registration import Reprojection
from cairn_core.rig import Rig
from cairn_core.sensed_depth import warm_up_sensing
from cairn_tracking.adjustment import Prior
from cairn_tracking.cholesky import Cholesky
from cairn_tracking.draft import Draft
from cairn_tracking.icp import warm_up_icp
from cairn_tracking.navigation.wander import whiten
from cairn_tracking.pnp import AnchorSet, locate
from cairn_tracking.reprojection import Anchors
from cairn_tracking.sightings import corrected
from cairn_tracking.small import log
from cairn_tracking.state import make_state
from cairn_tracking.tracks import Tracks
from cairn_tracking.window import Window


def warm_up() -> None:
    rig = Rig(Camera(Pinhole(128, 128, 100.0, 100.0, 64.0, 64.0)), np.eye(4))
    grey = np.random.default_rng(0).integers(0, 256, (128, 128), np.uint8)
    state, imu = make_state(np.eye(4), np.zeros(9)), np.zeros(1, IMU)
    tracks, window = Tracks(rig.camera, 20), Window(rig)
    for stamp_ns in (0, 100_000_000):
        tracks.follow(grey, stamp_ns, np.eye(3))
        tracks.refresh()
        window.add(Draft(stamp_ns, 0.0, b"", tracks.mark_keyframe(), [], imu, imu[:0], imu[:0], state))
    solved = window.adjust(Prior.at_start(state, window.believed), rounds=1)
    Cholesky(solved.hessian.damped(1.0)).solve(solved.hessian @ solved.gradient)

    ids, points, ones = tracks.table["id"], tracks.points_at_mid_frame(0.0), np.ones(len(tracks))
    anchors = AnchorSet(ids, points, Anchors(ones, ones, 0.01 * ones), np.eye(4))
    locate(anchors, ids, points, state, np.eye(6), rig.body_from_camera, window.sigma)
    corrected(window.sightings, window.corrections)
    whiten(np.ones((1, 1)), *np.ones((4, 1)))
    log(np.eye(3))
    warm_up_icp()
    warm_up_sensing()
    Reprojection(rig.camera, rig.camera, np.eye(4))(DepthImage(0, np.ones((128, 128), np.float32)))
