"""What tracks say of the poses that saw them, with their anchors eliminated.

Anchors are no part of the state. Each is triangulated afresh from the poses given, as a direction and an
inverse depth in the first camera that saw it, and then removed by its Schur complement. Distant points and
short baselines need no special case, and a change of scale is linear.
"""

import math
from typing import NamedTuple

import numpy as np

from cairn_core.geometry import Pose
from cairn_core.jit import kernel
from cairn_tracking.corrections import corrected_mount
from cairn_tracking.sightings import corrected

_CAUCHY_SIGMAS = 2.0
_BEHIND_SIGMAS = 100.0  # the error charged to a camera that an anchor lies behind
# Without a baseline an anchor rests at infinity instead of fitting the noise.
_INVERSE_DEPTH_SIGMA = 2.0
_LOOSE = 10.0  # times its inverse depth, on top of that, so that all anchors together say nothing of scale


class Anchors(NamedTuple):
    """For each sighting, in its own camera."""

    error_sigmas: np.ndarray
    inverse_depth: np.ndarray  # 1/m
    inverse_depth_sigma: np.ndarray

    def checked_errors(self) -> np.ndarray:
        """A track's only sighting has none."""
        return self.error_sigmas[self.error_sigmas > 0]

    def have_depth(self, within: float = 0.2) -> np.ndarray:
        return self.inverse_depth_sigma < within * self.inverse_depth


class Reduced(NamedTuple):
    """Normal equations in blocks of six: the corrections, then each node's turn and position."""

    cost: float
    blocks: np.ndarray  # (pairs, 6, 6), for the upper triangle
    gradient: np.ndarray  # (nodes + 1, 6)
    anchors: Anchors


class Reprojection:
    def __init__(self, sightings: np.ndarray, nodes: int, body_from_camera: Pose, sigma: float):
        """`sightings` are sorted by track, then node. `sigma` is their noise on the plane z = 1."""
        self._sightings, self.body_from_camera, self._sigma = sightings, body_from_camera, sigma
        self.nodes, self._nodes = nodes, sightings["node"].copy()
        self._starts = np.flatnonzero(np.diff(sightings["track"], prepend=-1, append=-2))
        self._whitening, self._told = sightings["whitening"] / sigma, sightings["told"].copy()
        by_rig = self._whitening @ sightings["by_rig"].swapaxes(1, 2)
        self._by_rig = np.concatenate([by_rig, sightings["growth"][:, None]], axis=1)
        self._slots = _number_pairs(self._starts, self._nodes, nodes)
        self.pairs = np.argwhere(self._slots >= 0)

    def reduce(self, odom_from_body: Pose, corrections: np.ndarray) -> Reduced:
        blocks, gradient = np.zeros((len(self.pairs), 6, 6)), np.zeros((len(self._slots), 6))
        found = np.zeros((3, len(self._nodes)))
        mount = corrected_mount(self.body_from_camera, corrections)
        points, size = corrected(self._sightings, corrections)
        cost = _reduce(
            self._starts,
            self._nodes,
            points,
            self._whitening * size[:, None, None],
            self._by_rig,
            self._told,
            odom_from_body @ mount,
            mount,
            self._sigma,
            self._slots,
            blocks,
            gradient,
            found,
        )
        return Reduced(cost, blocks, gradient, Anchors(*found))


def by_track(sightings: np.ndarray) -> np.ndarray:
    return sightings.take(np.lexsort((sightings["node"], sightings["track"])))


@kernel
def _number_pairs(starts: np.ndarray, nodes: np.ndarray, count: int) -> np.ndarray:
    """Number the pairs of blocks that share a track, row by row; -1 for the rest."""
    slots, total = np.zeros((count + 1, count + 1), np.int32), 0
    for track in range(len(starts) - 1):
        for a in range(starts[track], starts[track + 1]):
            for b in range(a, starts[track + 1]):
                slots[nodes[a] + 1, nodes[b] + 1] = 1
    for a in range(count + 1):
        for b in range(count + 1):
            shared = a == 0 or slots[a, b] == 1
            slots[a, b] = total if shared else -1
            total += shared
    return slots


@kernel
def _reduce(
    starts: np.ndarray,
    nodes: np.ndarray,
    points: np.ndarray,
    whitening: np.ndarray,
    by_rig: np.ndarray,
    told: np.ndarray,
    cameras: np.ndarray,
    body_from_camera: np.ndarray,
    sigma: float,
    slots: np.ndarray,
    blocks: np.ndarray,
    gradient: np.ndarray,
    found: np.ndarray,
) -> float:
    cost, most = 0.0, len(cameras) + 1
    views, rows, links = np.empty((most, 3, 4)), np.empty((most, 3, 8)), np.empty((most, 3, 6))
    anchor, normal, pose_row, rig_row = np.empty(3), np.empty((3, 4)), np.empty(6), np.zeros(6)
    members = np.zeros(most, np.int64)
    for track in range(len(starts) - 1):
        first, count = starts[track], starts[track + 1] - starts[track]
        if count < 2:
            found[1, first] = told[first, 0]
            found[2, first] = 1.0 / told[first, 1] if told[first, 1] else _INVERSE_DEPTH_SIGMA
            continue
        seen, weights, known = points[first : first + count], whitening[first:], told[first:]
        _relate(cameras, nodes[first : first + count], views)
        _guess_anchor(views, seen, sigma, anchor)
        for _ in range(2):
            _linearise(views, seen, weights, known, anchor, rows, normal, found[0, first:])
            _step_anchor(normal, anchor)
        cost += _linearise(views, seen, weights, known, anchor, rows, normal, found[0, first:])
        depth_sigma = 1.0 / normal[2, 2]
        if anchor[2] <= 0.0:  # held at infinity, so its depth is not free to be eliminated
            normal[2, 2], normal[2, 3] = np.inf, 0.0

        links[: count + 1] = 0.0
        for n in range(count):
            node, block = nodes[first + n], nodes[first + n] + 1
            members[n + 1] = block
            x, y, z = _in_view(views[n], anchor)
            found[1, first + n], found[2, first + n] = anchor[2] / z, depth_sigma / z**2
            for axis in range(3 if n == 0 or known[n, 1] else 2):
                row = rows[n, axis]
                pose_jacobian(row[4:7], x, y, z, anchor[2], cameras[node], body_from_camera, pose_row)
                for i in range(3):
                    rig_row[i] = row[7] * by_rig[first + n, axis, i] + row[3] * by_rig[first + n, 2, i] * (
                        axis < 2
                    )
                rig_row[3], rig_row[4] = row[5] * z - row[6] * y, row[6] * x - row[4] * z
                rig_row[5] = row[4] * y - row[5] * x
                own, mixed = slots[block, block], slots[0, block]
                for i in range(6):
                    gradient[block, i] += pose_row[i] * row[3]
                    for j in range(6):
                        blocks[own, i, j] += pose_row[i] * pose_row[j]
                    for k in range(3):
                        links[n + 1, k, i] += row[k] * pose_row[i]
                for i in range(6):
                    gradient[0, i] += rig_row[i] * row[3]
                    for j in range(6):
                        blocks[0, i, j] += rig_row[i] * rig_row[j]
                        blocks[mixed, i, j] += rig_row[i] * pose_row[j]
                    for k in range(3):
                        links[0, k, i] += row[k] * rig_row[i]
        _eliminate(normal, links, members[: count + 1], slots, blocks, gradient)
    return cost


@kernel
def _relate(cameras: np.ndarray, nodes: np.ndarray, views: np.ndarray) -> None:
    """views[n] = camera n from the first camera."""
    host = nodes[0]
    for n in range(len(nodes)):
        for i in range(3):
            for j in range(4):
                total = 0.0
                for k in range(3):
                    origin = cameras[nodes[n], k, 3] if j == 3 else 0.0
                    total += cameras[nodes[n], k, i] * (cameras[host, k, j] - origin)
                views[n, i, j] = total


@kernel
def _in_view(view: np.ndarray, anchor: np.ndarray) -> tuple[float, float, float]:
    """The anchor in a camera's frame, times its inverse depth."""
    a, b, rho = anchor[0], anchor[1], anchor[2]
    return (
        view[0, 0] * a + view[0, 1] * b + view[0, 2] + view[0, 3] * rho,
        view[1, 0] * a + view[1, 1] * b + view[1, 2] + view[1, 3] * rho,
        view[2, 0] * a + view[2, 1] * b + view[2, 2] + view[2, 3] * rho,
    )


@kernel
def _guess_anchor(views: np.ndarray, seen: np.ndarray, sigma: float, anchor: np.ndarray) -> None:
    anchor[0], anchor[1], anchor[2] = seen[0, 0], seen[0, 1], 0.0
    pull, stiffness = 0.0, (sigma / _INVERSE_DEPTH_SIGMA) ** 2
    for n in range(1, len(seen)):
        far = _in_view(views[n], anchor)
        for axis in range(2):
            lever = views[n, axis, 3] - seen[n, axis] * views[n, 2, 3]
            pull += lever * (seen[n, axis] * far[2] - far[axis])
            stiffness += lever * lever
    anchor[2] = max(pull / stiffness, 0.0)


@kernel
def _linearise(
    views: np.ndarray,
    seen: np.ndarray,
    whitening: np.ndarray,
    told: np.ndarray,
    anchor: np.ndarray,
    rows: np.ndarray,
    normal: np.ndarray,
    errors: np.ndarray,
) -> float:
    """Returns the robust cost.

    A row holds, weighted: the Jacobian for the anchor (3), the residual, the Jacobian for the point in the
    camera (3), and the weight. A sighting has two for its point and one for its depth. `normal` gets
    the anchor's Cholesky factor L, and L^-1 times its gradient.
    """
    cost = 0.0
    normal[:] = 0.0
    for n in range(len(seen)):
        x, y, z = _in_view(views[n], anchor)
        if z < 0.05:
            errors[n], rows[n] = _BEHIND_SIGMAS, 0.0
        else:
            u, v = x / z, y / z
            w, du, dv = whitening[n], u - seen[n, 0], v - seen[n, 1]
            errors[n] = math.sqrt((w[0, 0] * du + w[0, 1] * dv) ** 2 + (w[1, 0] * du + w[1, 1] * dv) ** 2)
            weight = 1.0 / math.sqrt(1.0 + (errors[n] / _CAUCHY_SIGMAS) ** 2)
            cost += _weigh_depth(anchor[2] / z, told[n], n == 0, rows[n, 2])
            for axis in range(3 if rows[n, 2, 7] else 2):
                row, by_depth = rows[n, axis], 0.0
                if axis < 2:
                    a, b = weight * w[axis, 0] / z, weight * w[axis, 1] / z
                    row[3], row[4], row[5], row[6], row[7] = (
                        z * (a * du + b * dv),
                        a,
                        b,
                        -a * u - b * v,
                        weight,
                    )
                else:
                    by_depth = row[7] / z
                    row[4], row[5], row[6], row[7] = 0.0, 0.0, -by_depth * anchor[2] / z, 0.0
                for k in range(3):
                    column = k + k // 2
                    row[k] = (
                        row[4] * views[n, 0, column]
                        + row[5] * views[n, 1, column]
                        + row[6] * views[n, 2, column]
                    )
                row[2] += by_depth
                for i in range(3):
                    for j in range(4):
                        normal[i, j] += row[i] * row[j]
        cost += _CAUCHY_SIGMAS**2 * math.log(1.0 + (errors[n] / _CAUCHY_SIGMAS) ** 2)
    for i in range(3):
        for j in range(i, 4):
            for k in range(i):
                normal[i, j] -= normal[k, i] * normal[k, j]
            normal[i, j] = math.sqrt(max(normal[i, i], 1e-9)) if j == i else normal[i, j] / normal[i, i]
    return cost


@kernel
def _weigh_depth(inverse_depth: float, told: np.ndarray, first: bool, row: np.ndarray) -> float:
    """Begins a row with its residual and weight. Returns the cost.

    The first sighting's also damps the depth. That has to be the depth in its own camera: damping a place in
    the world would pin the cameras there, and a few near anchors would hold the whole flight's scale.
    """
    miss = told[1] * (inverse_depth - told[0])
    trust = 1.0 / (1.0 + (miss / _CAUCHY_SIGMAS) ** 2)
    damping = first / (_INVERSE_DEPTH_SIGMA**2 + (_LOOSE * inverse_depth) ** 2)
    row[6], row[7] = 0.0, math.sqrt(trust * told[1] ** 2 + damping)
    row[3] = trust * told[1] * miss / row[7] if miss else 0.0
    return -(_CAUCHY_SIGMAS**2) * math.log(trust) if miss else 0.0


@kernel
def _step_anchor(normal: np.ndarray, anchor: np.ndarray) -> None:
    nearer = max(-normal[2, 3] / normal[2, 2], -anchor[2])
    down = -(normal[1, 3] + normal[1, 2] * nearer) / normal[1, 1]
    anchor[0] -= (normal[0, 3] + normal[0, 1] * down + normal[0, 2] * nearer) / normal[0, 0]
    anchor[1] += down
    anchor[2] += nearer


@kernel
def pose_jacobian(
    by_point: np.ndarray,
    x: float,
    y: float,
    z: float,
    inverse_depth: float,
    camera: np.ndarray,
    mount: np.ndarray,
    out: np.ndarray,
) -> None:
    """One residual's Jacobian for the body's turn and position, from that for the point in the camera."""
    a, b, c = by_point[0], by_point[1], by_point[2]
    for i in range(3):
        out[i], out[3 + i] = 0.0, -inverse_depth * (camera[i, 0] * a + camera[i, 1] * b + camera[i, 2] * c)
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        pull = mount[i, 0] * a + mount[i, 1] * b + mount[i, 2] * c
        out[k] += pull * (mount[j, 0] * x + mount[j, 1] * y + mount[j, 2] * z + mount[j, 3] * inverse_depth)
        out[j] -= pull * (mount[k, 0] * x + mount[k, 1] * y + mount[k, 2] * z + mount[k, 3] * inverse_depth)


@kernel
def _eliminate(
    normal: np.ndarray,
    links: np.ndarray,
    members: np.ndarray,
    slots: np.ndarray,
    blocks: np.ndarray,
    gradient: np.ndarray,
) -> None:
    for a in range(len(members)):
        for i in range(6):
            for k in range(3):
                for m in range(k):
                    links[a, k, i] -= normal[m, k] * links[a, m, i]
                links[a, k, i] /= normal[k, k]
                gradient[members[a], i] -= links[a, k, i] * normal[k, 3]
    for a in range(len(members)):
        for b in range(a, len(members)):
            slot = np.uint64(slots[members[a], members[b]])
            for i in range(6):
                p, q, r = links[a, 0, i], links[a, 1, i], links[a, 2, i]
                for j in range(6):
                    blocks[slot, i, j] -= p * links[b, 0, j] + q * links[b, 1, j] + r * links[b, 2, j]
