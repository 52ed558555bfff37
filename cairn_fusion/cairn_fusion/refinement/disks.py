"""The surfels that are being fitted, and what the fit keeps beside each."""

import math
from typing import Any

import numpy as np

from cairn_core.jit import kernel
from cairn_core.surfels import select
from cairn_fusion.kernels import Vector
from cairn_fusion.refinement.spans import Spans
from cairn_render.gradients import NORMAL, POSITION, RADIUS, RGB

UNKNOWNS = 9  # two slides in the surface, depth, two tilts, radius, red, green and blue

STATE = np.dtype(
    [
        ("source", "<i4"),  # the row of the fused surfel that it came from
        ("home_m", "<f4", 3),  # where fusion put it
        ("normal", "<f4", 3),  # of the surface round it
        ("sight", "<f4", 3),  # unit, the way that its depth is uncertain: towards the cameras
        ("radius_m", "<f4"),  # at the start; the unit of its steps
        ("sigma_m", "<f4"),
        ("pixel_m", "<f4"),  # the width of a pixel at its distance
        ("free", "<i4"),  # 1 if views far enough apart see it; otherwise it neither moves nor turns
        ("relief", "<f4"),  # how far the fused surface bends away from its plane within a radius, in sigmas
        ("mean", "<f4", UNKNOWNS),  # Adam's moments
        ("square", "<f4", UNKNOWNS),
        ("weight", "<f4", 2),  # of all the gradients in each moment, which undoes their start from 0
        ("pixels", "<f4"),  # these four are sums over the views since they were last cleared
        ("loss", "<f4"),
        ("harm", "<f4"),
        ("views", "<f4"),
    ]
)

_ORDER_BITS = 16


class Disks:
    """`table` is what the rasteriser takes. Neighbours in space are near each other in it."""

    def __init__(self, surfels: np.ndarray):
        self._fused = surfels
        order = _along_a_z_curve(surfels["position_m"])
        surfels = select(surfels, order)
        self.table = np.column_stack([surfels[name] for name in ("position_m", "normal", "radius_m", "rgb")])
        self.state = np.zeros(len(surfels), STATE)
        self.state["source"], self.state["home_m"] = order, surfels["position_m"]
        for name in ("normal", "radius_m", "sigma_m"):
            self.state[name] = surfels[name]

    def spans(self) -> Spans:
        return Spans(self.table[:, POSITION:NORMAL], self.table[:, RADIUS])

    def surfels(self) -> np.ndarray:
        surfels, table = select(self._fused, self.state["source"]), self.table
        surfels["position_m"], surfels["normal"] = table[:, POSITION:NORMAL], table[:, NORMAL:RADIUS]
        surfels["radius_m"], surfels["rgb"] = table[:, RADIUS], np.rint(np.clip(table[:, RGB:], 0, 255))
        return surfels


@kernel
def vector(table: np.ndarray, row: int, column: int) -> Vector:
    return float(table[row, column]), float(table[row, column + 1]), float(table[row, column + 2])


@kernel
def put(table: np.ndarray, row: int, column: int, v: Vector) -> None:
    table[row, column], table[row, column + 1], table[row, column + 2] = v


@kernel
def tangents(normal: Any) -> tuple[Vector, Vector]:
    """Two unit vectors square to it and to each other."""
    x, y, z = float(normal[0]), float(normal[1]), float(normal[2])
    sign = math.copysign(1.0, z)
    bend = -1 / (sign + z)
    return (1 + sign * x * x * bend, sign * x * y * bend, -sign * x), (x * y * bend, sign + y * y * bend, -y)


def _along_a_z_curve(points: np.ndarray) -> np.ndarray:
    offsets = points - points.min(0)
    cells = (offsets * ((2**_ORDER_BITS - 1) / max(offsets.max(), 1e-6))).astype(np.uint16)
    spread = sum((np.arange(2**_ORDER_BITS) >> bit & 1) << 3 * bit for bit in range(_ORDER_BITS))
    return np.argsort(sum(np.take(spread, cells[:, axis]) << axis for axis in range(3)), kind="stable")
