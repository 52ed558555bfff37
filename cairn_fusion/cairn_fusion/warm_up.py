"""Compiling fusion's kernels, or loading them from the cache, before they are needed."""

from itertools import product

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.records import DepthFrame, Key, KeyframePoses
from cairn_fusion.fusion import Fusion
from cairn_fusion.settings import FusionSettings


def warm_up() -> None:
    fusion, ones = Fusion(FusionSettings()), np.ones((8, 8), np.float32)
    fusion.set_poses(KeyframePoses(0, 0, np.zeros(2, np.int32), np.stack([np.eye(4)] * 2)))
    view, rgb = Pinhole(8, 8, 8.0, 8.0, 3.5, 3.5), np.zeros((8, 8, 3), np.uint8)
    for keyframe, inferred in product(range(2), (True, False)):
        fusion.integrate(DepthFrame(Key(0, 0, keyframe), 0, view, ones, ones / 100, rgb, inferred))
