"""Compiling fusion's kernels, or loading them from the cache, before they are needed."""

from itertools import product

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.records import DepthFrame, Key, KeyframePoses
from cairn_fusion.fusion import Fusion
from cairn_fusion.settings import FusionSettings


def warm_up() -> None:
    fusion, ones = Fusion(FusionSettings()), np.ones((8, 8), np.float32)
    table = np.stack([np.eye(4)] * 3)
    fusion.set_poses(KeyframePoses(0, 0, np.array([0, 0, 1]), table))
    view, rgb = Pinhole(8, 8, 8.0, 8.0, 3.5, 3.5), np.zeros((8, 8, 3), np.uint8)
    for keyframe, inferred in product(range(3), (True, False)):
        fusion.integrate(DepthFrame(Key(0, 0, keyframe), 0, view, ones, ones / 100, rgb, inferred))
    fusion.set_poses(KeyframePoses(0, 1, np.zeros(3, np.int32), table, closed=True))  # a join, which merges
