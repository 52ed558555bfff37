"""Pooling depth where the surface is flat. One disk's photos fix its depth poorly, two dozen disks' well."""

import math

import numpy as np
from scipy.spatial import KDTree

from cairn_core.jit import kernel
from cairn_fusion.kernels import dot, scaled, shifted
from cairn_fusion.refinement.adam import facing, from_home, lift
from cairn_fusion.refinement.disks import Disks, put, tangents, vector
from cairn_render.gradients import NORMAL, POSITION, RADIUS

_NEIGHBOURS = 24  # counting the disk itself
_NEAREST = 9  # of those, for what should stay local
_LEAST_SUPPORT = 16  # of those, in the plane; a few points always have one
_QUERIES = 50_000  # at once, for memory's sake
_LEAST_COSINE = 0.7  # between the normals of one face
_STEP_RADII = 0.2  # a neighbour farther off the plane than this and a sigma lies beyond a step
_FLAT_SIGMAS = 0.4  # neighbours that scatter more about their plane are relief, which is left alone
_FLAT_RELIEF = 0.5  # and so is a fused surface that bends more: stereo rounds every step into a ramp
_STEADY_RADII2 = 0.2  # keeps the tilt where neighbours lie in a line


def find_neighbours(disks: Disks) -> np.ndarray:
    """(N, K) rows."""
    points_m, count = disks.table[:, POSITION:NORMAL], min(_NEIGHBOURS, len(disks.table))
    tree, rows = KDTree(points_m, balanced_tree=False), np.empty((len(points_m), count), np.int32)
    for start in range(0, len(rows), _QUERIES):
        part = slice(start, start + _QUERIES)
        rows[part] = tree.query(points_m[part], count)[1].reshape(-1, count)
    return rows


def measure_relief(disks: Disks, neighbours: np.ndarray) -> None:
    """From how the nearest neighbours' normals differ. Call it before anything has moved."""
    state, normals = disks.state, disks.table[:, NORMAL:RADIUS]
    cosines = [np.einsum("ij,ij->i", normals, normals[rows]) for rows in neighbours.T[:_NEAREST]]
    bend_rad = np.sqrt(2 * np.maximum(1 - np.mean(cosines, axis=0), 0))
    state["relief"] = bend_rad * state["radius_m"] / state["sigma_m"]


def pool_moves(disks: Disks, neighbours: np.ndarray) -> None:
    """Give each free disk its neighbours' mean change of depth. The fused map's relief stays as sharp."""
    _pool_moves(disks.table.copy(), neighbours, disks.table, disks.state)


def flatten(disks: Disks, neighbours: np.ndarray) -> None:
    """Lay each free disk in the plane of its neighbours, if they have one."""
    _flatten(disks.table.copy(), disks.state["sigma_m"].copy(), neighbours, disks.table, disks.state)


@kernel
def _pool_moves(before: np.ndarray, neighbours: np.ndarray, table: np.ndarray, states: np.ndarray) -> None:
    moves_m = np.empty(len(table))
    for i in range(len(table)):
        moves_m[i] = from_home(vector(before, i, POSITION), states[i])[0]
    for i in range(len(table)):
        if not states[i].free:
            continue
        total = pooled_m = 0.0
        for j in neighbours[i, :_NEAREST]:
            w = max(dot(vector(before, i, NORMAL), vector(before, j, NORMAL)), 0.0) ** 8
            total, pooled_m = total + w, pooled_m + w * float(moves_m[j])
        lift(table, i, states[i], (pooled_m / total - moves_m[i]) * facing(states[i]))


@kernel
def _flatten(
    before: np.ndarray, sigmas_m: np.ndarray, neighbours: np.ndarray, table: np.ndarray, states: np.ndarray
) -> None:
    for i in range(len(table)):
        state = states[i]
        if not state.free:
            continue
        centre, normal, radius_m = vector(before, i, POSITION), vector(before, i, NORMAL), before[i, RADIUS]
        (across, up), step_m = tangents(normal), _STEP_RADII * radius_m + sigmas_m[i]
        support = 0
        total = u = v = h = uu = uv = vv = uh = vh = hh = 0.0
        for j in neighbours[i]:
            cosine = dot(normal, vector(before, j, NORMAL))
            if cosine < _LEAST_COSINE:
                continue
            offset = shifted(vector(before, j, POSITION), centre, -1.0)
            x, y, z = dot(offset, across), dot(offset, up), dot(offset, normal)
            w = cosine**8 / ((1 + (z / step_m) ** 2) ** 2 * (sigmas_m[i] ** 2 + sigmas_m[j] ** 2))
            support += abs(z) < step_m
            total, u, v, h = total + w, u + w * x, v + w * y, h + w * z
            uu, uv, vv = uu + w * x * x, uv + w * x * y, vv + w * y * y
            uh, vh, hh = uh + w * x * z, vh + w * y * z, hh + w * z * z
        if support < _LEAST_SUPPORT:
            continue
        # Weighted least squares for the height h = a u + b v + c, about the neighbours' mean.
        u, v, h, steady = u / total, v / total, h / total, _STEADY_RADII2 * radius_m**2
        uu, uv, vv = uu / total - u * u + steady, uv / total - u * v, vv / total - v * v + steady
        uh, vh, hh = uh / total - u * h, vh / total - v * h, hh / total - h * h
        a, b = (uh * vv - vh * uv) / (uu * vv - uv * uv), (vh * uu - uh * uv) / (uu * vv - uv * uv)
        scatter2 = (hh - a * uh - b * vh) / (_FLAT_SIGMAS * sigmas_m[i]) ** 2
        flat = 1 / (1 + scatter2**2 + (state.relief / _FLAT_RELIEF) ** 4)
        normal = shifted(shifted(normal, across, -flat * a), up, -flat * b)
        normal = scaled(normal, 1 / math.sqrt(dot(normal, normal)))
        put(table, i, NORMAL, normal)
        state.normal[0], state.normal[1], state.normal[2] = normal
        lift(table, i, state, flat * (h - a * u - b * v))
