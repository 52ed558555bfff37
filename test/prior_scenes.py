"""Single views of a wall with a blank third, as the prior meets them."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from cairn_bringup.simulator.faults import Scenery
from cairn_bringup.simulator.plan import SHORT
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.geometry import make_pose
from cairn_core.records import OBSERVATION, Key, Keyframe, KeyframePoses
from common.bent_truth import true_depth_m

BLANK = replace(
    SHORT, image_size=(320, 240), image_rate_hz=8.0, speed_m_s=1.6, scenery=Scenery(blank_third=True)
)
SCAN = 7
_FACING_THE_WALL = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])


@cache
def world(light="sunny"):
    return Simulation(replace(BLANK, scenery=replace(BLANK.scenery, light=light)))


def camera_at(x_m, back_m, height_m):
    """The wall is 12 m wide and 7 m high, and blank in the middle."""
    return make_pose(_FACING_THE_WALL, np.array([x_m, -back_m, height_m]))


def shot(simulation, camera, index=0, grey=False):
    """A keyframe, and its true depth."""
    bgr = cv2.cvtColor(simulation.render(camera).rgb, cv2.COLOR_RGB2GRAY if grey else cv2.COLOR_RGB2BGR)
    photo, no_anchors = cv2.imencode(".png", bgr)[1].tobytes(), np.empty(0, OBSERVATION)
    keyframe = Keyframe(Key(SCAN, 0, index), index, simulation.rig.camera, photo, no_anchors)
    return keyframe, true_depth_m(simulation, camera)


def table(cameras, closed=False):
    return KeyframePoses(SCAN, len(cameras), np.zeros(len(cameras), np.int32), np.array(cameras), closed)
