"""Compiling stereo's kernels, or loading them from the cache, before they are needed."""

import cv2
import numpy as np

from cairn_core.camera import Camera, Pinhole
from cairn_core.geometry import make_pose
from cairn_core.records import OBSERVATION, Key, Keyframe
from cairn_core.sensed_depth import warm_up_sensing
from cairn_depth.parallax import Neighbour
from cairn_depth.photo import prepare
from cairn_depth.stereo import measure


def warm_up() -> None:
    """Measure a wall of noise, one metre away."""
    wall = np.random.default_rng(0).integers(256, size=(96, 136), dtype=np.uint8)
    camera, nothing = Camera(Pinhole(128, 96, 100.0, 100.0, 63.5, 47.5)), np.empty(0, OBSERVATION)
    left, right = (
        prepare(Keyframe(Key(0, 0, 0), 0, camera, cv2.imencode(".png", half)[1].tobytes(), nothing), 128 * 96)
        for half in (wall[:, :128], wall[:, 8:])
    )
    measure(left, [Neighbour(right, make_pose(np.eye(3), np.array([-0.08, 0.0, 0.0])))], 1.0)
    warm_up_sensing()
