"""The surfels that are being fitted, and what the fit keeps beside each."""

import math
from typing import Any

import numpy as np

from cairn_core.jit import kernel
from cairn_core.surfels import select
from cairn_fusion.kernels import Vector
from cairn_render.detail import z_order
from cairn_render.gradients import NORMAL, POSITION, RADIUS, RGB
from cairn_render.spans import SPAN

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


class Disks:
    """`table` is what the rasteriser takes. Neighbours in space are near each other in it."""

    def __init__(self, surfels: np.ndarray):
        self._fused = surfels
        order = z_order(surfels)
        surfels = select(surfels, order)
        self.table = np.column_stack([surfels[name] for name in ("position_m", "normal", "radius_m", "rgb")])
        self.state = np.zeros(len(surfels), STATE)
        self.state["source"], self.state["home_m"] = order, surfels["position_m"]
        for name in ("normal", "radius_m", "sigma_m"):
            self.state[name] = surfels[name]
        self._firsts = np.append(np.arange(0, len(surfels), SPAN), len(surfels))  # of each span

    def rows_of(self, spans: np.ndarray) -> np.ndarray:
        """(S, 2): the first row of each, and the one past its last. A disk's children stay in its span."""
        return np.column_stack([self._firsts[spans], self._firsts[spans + 1]])

    def repeat(self, counts: np.ndarray) -> None:
        """Each disk so many times, in consecutive rows."""
        self.state = np.repeat(self.state, counts)
        self.table = np.repeat(self.table, counts, axis=0)
        self._firsts = np.append(0, np.cumsum(counts))[self._firsts]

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
