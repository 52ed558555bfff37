"""Compiling the kernels that a picture needs, or loading them from the cache, ahead of time."""

from typing import get_args

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.records import SURFEL
from cairn_render.backends import CpuBackend
from cairn_render.picture import Look
from cairn_render.scene import Scene


def warm_up() -> None:
    scene = Scene(CpuBackend())
    scene.put(0, np.zeros(1, SURFEL))
    picture = scene.draw(np.eye(4)[None], Pinhole(8, 8, 8.0, 8.0, 3.5, 3.5))
    for look in get_args(Look):
        picture.rgb(look)
