"""A first guess of a window's states, from nothing."""

import itertools

import numpy as np

from cairn_core.geometry import make_pose
from cairn_tracking.adjustment import Estimate
from cairn_tracking.changes import level
from cairn_tracking.state import make_state
from cairn_tracking.window import Window

GUESSED_DEPTH_M = 5.0


def rough_path(window: Window, origin_m: np.ndarray, gyro_bias: np.ndarray) -> Estimate:
    """Turns from the gyro, up from the mean force, and steps as if the scene were all at one depth."""
    motion = np.concatenate([np.zeros(3), gyro_bias, np.zeros(3)])
    for draft in window.drafts:
        if draft.at_rest and len(draft.imu):
            motion[3:6] = draft.imu["gyro_rad_s"].mean(axis=0)
    for draft in window.drafts:
        draft.state = make_state(np.eye(4), motion)
    deltas = window.deltas()
    turns = np.array(list(itertools.accumulate((d.rotation for d in deltas), np.matmul, initial=np.eye(3))))
    up = np.einsum("nij,nj->i", turns[:-1], np.array([delta.shift[3:] for delta in deltas]))
    mount = window.rig.body_from_camera[:3, :3]
    turns = level(up, mount[:, 2]) @ turns

    steps_m = [_step(window.sightings, node, turns @ mount) for node in range(len(deltas))]
    path_m = origin_m + np.cumsum([np.zeros(3), *steps_m], axis=0)
    velocities = np.gradient(path_m, np.cumsum([0.0, *(delta.duration_s for delta in deltas)]), axis=0)
    poses = make_pose(turns, path_m)
    states = [
        make_state(pose, np.concatenate([v, motion[3:]]), window.drafts[-1].offset_s)
        for pose, v in zip(poses, velocities, strict=True)
    ]
    return Estimate(window.believed, np.array(states))


def _step(sightings: np.ndarray, node: int, odom_from_cameras: np.ndarray) -> np.ndarray:
    pairs = (np.diff(sightings["track"]) == 0) & (sightings["node"][:-1] == node)
    before, after = sightings["point"][:-1][pairs], sightings["point"][1:][pairs]
    camera = odom_from_cameras[node + 1]
    turned = np.column_stack([before, np.ones(len(before))]) @ (camera.T @ odom_from_cameras[node]).T
    by_step = np.concatenate([np.tile(-np.eye(2), (len(after), 1, 1)), after[:, :, None]], axis=2)
    flow = after - turned[:, :2] / turned[:, 2:]
    return GUESSED_DEPTH_M * camera @ np.linalg.lstsq(by_step.reshape(-1, 3), flow.ravel(), rcond=None)[0]
