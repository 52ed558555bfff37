"""What tracks say of the poses that saw them, with their anchors eliminated.

Anchors are no part of the state. Each is triangulated afresh from the poses given, and then removed by its
Schur complement.
"""

from typing import NamedTuple

import numpy as np

from cairn_core.geometry import Pose
from cairn_core.jit import kernel, lean_kernel
from cairn_tracking.corrections import corrected_mount
from cairn_tracking.sightings import corrected
from cairn_tracking.triangulation import INVERSE_DEPTH_SIGMA, in_view, relate, triangulate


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
        by_node = np.argsort(self._nodes, kind="stable")
        keys = np.sort(_shared_pairs(self._starts, self._nodes, by_node, nodes))
        self.pairs = np.column_stack(np.divmod(keys, nodes + 1))  # of blocks that share a track, row by row
        self._diagonal = np.flatnonzero(self.pairs[:, 0] == self.pairs[:, 1])

    def reduce(self, odom_from_body: Pose, corrections: np.ndarray) -> Reduced:
        blocks, gradient = np.zeros((len(self.pairs), 6, 6)), np.zeros((self.nodes + 1, 6))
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
            self.pairs,
            self._diagonal,
            blocks,
            gradient,
            found,
        )
        return Reduced(cost, blocks, gradient, Anchors(*found))


def by_track(sightings: np.ndarray) -> np.ndarray:
    return sightings.take(np.lexsort((sightings["node"], sightings["track"])))


@kernel
def _shared_pairs(starts: np.ndarray, nodes: np.ndarray, by_node: np.ndarray, count: int) -> np.ndarray:
    """Each as row * (count + 1) + column. Every node pairs with the corrections, and with itself."""
    ends, most = np.empty(len(nodes), np.int64), 2 * count + 1
    for track in range(len(starts) - 1):
        for a in range(starts[track], starts[track + 1]):
            ends[a], most = starts[track + 1], most + starts[track + 1] - a
    keys, met = np.empty(most, np.int64), np.zeros(count + 1, np.int64)  # only what is written takes memory
    for block in range(count + 1):
        keys[count + block], keys[block] = block * (count + 2), block
    total = 2 * count + 1
    for a in by_node:
        row = nodes[a] + 1
        for b in range(a + 1, ends[a]):
            if nodes[b] + 1 != row and met[nodes[b] + 1] != row:
                met[nodes[b] + 1], keys[total] = row, row * (count + 1) + nodes[b] + 1
                total += 1
    return keys[:total]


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
    pairs: np.ndarray,
    diagonal: np.ndarray,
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
            found[2, first] = 1.0 / told[first, 1] if told[first, 1] else INVERSE_DEPTH_SIGMA
            continue
        seen, weights, known = points[first : first + count], whitening[first:], told[first:]
        relate(cameras, nodes[first : first + count], views)
        cost += triangulate(views, seen, weights, known, sigma, anchor, rows, normal, found[0, first:])
        depth_sigma = 1.0 / normal[2, 2]
        if anchor[2] <= 0.0:  # held at infinity, so its depth is not free to be eliminated
            normal[2, 2], normal[2, 3] = np.inf, 0.0

        links[: count + 1] = 0.0
        for n in range(count):
            node, block = nodes[first + n], nodes[first + n] + 1
            members[n + 1] = block
            x, y, z = in_view(views[n], anchor)
            found[1, first + n], found[2, first + n] = anchor[2] / z, depth_sigma / z**2
            for axis in range(3 if n == 0 or known[n, 1] else 2):
                row = rows[n, axis]
                pose_jacobian(row[4:7], x, y, z, anchor[2], cameras[node], body_from_camera, pose_row)
                for i in range(3):
                    magnified = row[3] * by_rig[first + n, 2, i] if axis < 2 else 0.0
                    rig_row[i] = row[7] * by_rig[first + n, axis, i] + magnified
                rig_row[3], rig_row[4] = row[5] * z - row[6] * y, row[6] * x - row[4] * z
                rig_row[5] = row[4] * y - row[5] * x
                _add_outer(blocks[0], rig_row, rig_row)
                _add_outer(blocks[block], rig_row, pose_row)
                _add_outer(blocks[diagonal[block]], pose_row, pose_row)
                for i in range(6):
                    gradient[0, i] += rig_row[i] * row[3]
                    gradient[block, i] += pose_row[i] * row[3]
                    for k in range(3):
                        links[0, k, i] += row[k] * rig_row[i]
                        links[n + 1, k, i] += row[k] * pose_row[i]
        _eliminate(normal, links, members[: count + 1], pairs, diagonal, blocks, gradient)
    return cost


@lean_kernel
def _add_outer(block: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    for i in range(6):
        for j in range(6):
            block[i, j] += left[i] * right[j]


@lean_kernel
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


@lean_kernel
def _eliminate(
    normal: np.ndarray,
    links: np.ndarray,
    members: np.ndarray,
    pairs: np.ndarray,
    diagonal: np.ndarray,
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
        slot = np.uint64(diagonal[members[a]])
        for b in range(a, len(members)):
            if a == 0:
                slot = np.uint64(members[b])
            while pairs[slot, 1] < members[b]:
                slot += np.uint64(1)
            for i in range(6):
                p, q, r = links[a, 0, i], links[a, 1, i], links[a, 2, i]
                for j in range(6):
                    blocks[slot, i, j] -= p * links[b, 0, j] + q * links[b, 1, j] + r * links[b, 2, j]
