"""Compiling the rasteriser, or loading it from the cache, before it is needed."""

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.records import SURFEL
from cairn_render.raster import Canvas


def warm_up() -> None:
    Canvas(Pinhole(8, 8, 8.0, 8.0, 3.5, 3.5)).draw(np.zeros(1, SURFEL), np.eye(4))
