"""What tracks say of the poses that saw them, with their anchors eliminated.

Anchors are no part of the state. Each is triangulated afresh from the poses given, and then removed by its
Schur complement.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cairn_core.geometry import Pose
from cairn_core.jit import kernel, lean_kernel
from cairn_tracking.corrections import corrected_mount
from cairn_tracking.sightings import correct
from cairn_tracking.small import add_rows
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

    @cached_property
    def pairs(self) -> np.ndarray:
        """(N, 2): the blocks that share a track, row by row."""
        by_node = np.argsort(self._nodes, kind="stable")
        keys = np.sort(_shared_pairs(self._starts, self._nodes, by_node, self.nodes))
        return np.column_stack(np.divmod(keys, self.nodes + 1))

    def reduce(self, odom_from_body: Pose, corrections: np.ndarray) -> Reduced:
        return self._reduce(odom_from_body, corrections, self.pairs)

    def anchors(self, odom_from_body: Pose, corrections: np.ndarray) -> Anchors:
        """Without the work of the equations."""
        return self._reduce(odom_from_body, corrections, np.empty((0, 2), np.int64)).anchors

    def _reduce(self, odom_from_body: Pose, corrections: np.ndarray, pairs: np.ndarray) -> Reduced:
        blocks, gradient = np.zeros((len(pairs), 6, 6)), np.zeros((self.nodes + 1, 6))
        found = np.zeros((3, len(self._nodes)))
        mount = corrected_mount(self.body_from_camera, corrections)
        cost = _reduce(
            self._sightings,
            self._starts,
            self._nodes,
            corrections,
            odom_from_body @ mount,
            mount,
            self._sigma,
            pairs,
            np.flatnonzero(pairs[:, 0] == pairs[:, 1]),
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
    sightings: np.ndarray,
    starts: np.ndarray,
    nodes: np.ndarray,
    corrections: np.ndarray,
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
    views, rows, links = np.empty((most, 3, 4)), np.empty((most, 3, 8)), np.empty((most, 4, 6))
    seen, weights, told = np.empty((most, 2)), np.empty((most, 2, 2)), np.empty((most, 2))
    anchor, normal, by_rig, by_pose = np.empty(3), np.empty((3, 4)), np.empty((3, 6)), np.empty((3, 6))
    members = np.zeros(most, np.int64)
    for track in range(len(starts) - 1):
        first, count = starts[track], starts[track + 1] - starts[track]
        _read(sightings[first : first + count], corrections, sigma, seen, weights, told)
        if count < 2:
            found[1, first] = told[0, 0]
            found[2, first] = 1.0 / told[0, 1] if told[0, 1] else INVERSE_DEPTH_SIGMA
            continue
        relate(cameras, nodes[first : first + count], views)
        cost += triangulate(views, seen[:count], weights, told, sigma, anchor, rows, normal, found[0, first:])
        for n in range(count):
            z = in_view(views[n], anchor)[2]
            found[1, first + n], found[2, first + n] = anchor[2] / z, 1.0 / (normal[2, 2] * z**2)
        if not len(blocks):
            continue
        if anchor[2] <= 0.0:  # held at infinity, so its depth is not free to be eliminated
            normal[2, 2], normal[2, 3] = np.inf, 0.0

        links[: count + 1] = 0.0
        for n in range(count):
            node, block = nodes[first + n], nodes[first + n] + 1
            members[n + 1] = block
            x, y, z = in_view(views[n], anchor)
            if n and not told[n, 1]:
                rows[n, 2] = 0.0
            for axis in range(3):
                row = rows[n, axis]
                pose_jacobian(row[4:7], x, y, z, anchor[2], cameras[node], body_from_camera, by_pose[axis])
                _rig_jacobian(row, axis < 2, x, y, z, sightings[first + n], corrections, by_rig[axis])
            _add_product(blocks[0], 6, by_rig, by_rig, 1.0)
            _add_product(blocks[block], 6, by_rig, by_pose, 1.0)
            _add_product(blocks[diagonal[block]], 6, by_pose, by_pose, 1.0)
            _add_product(links[0], 4, rows[n], by_rig, 1.0)  # with the anchor, and then the residual
            _add_product(links[n + 1], 4, rows[n], by_pose, 1.0)
        _eliminate(normal, links, members[: count + 1], pairs, diagonal, blocks, gradient)
    return cost


@lean_kernel
def _read(
    track: np.ndarray,
    corrections: np.ndarray,
    sigma: float,
    seen: np.ndarray,
    weights: np.ndarray,
    told: np.ndarray,
) -> None:
    for n in range(len(track)):
        seen[n, 0], seen[n, 1], size = correct(track[n], corrections)
        for i in range(2):
            told[n, i] = track[n].told[i]
            for j in range(2):
                weights[n, i, j] = track[n].whitening[i, j] * size / sigma


@lean_kernel
def _add_product(target: np.ndarray, height: int, left: np.ndarray, right: np.ndarray, sign: float) -> None:
    """Of the transpose of `left` with `right`, over their first three rows."""
    for i in range(height):
        add_rows(target[i], (sign * left[0, i], sign * left[1, i], sign * left[2, i]), right)


@lean_kernel
def _rig_jacobian(
    row: np.ndarray,
    of_point: bool,
    x: float,
    y: float,
    z: float,
    sighting: Any,
    corrections: np.ndarray,
    out: np.ndarray,
) -> None:
    """One row's Jacobian for the corrections."""
    reach = z / correct(sighting, corrections)[2]
    for i in range(3):
        moved = reach * (row[4] * sighting.by_rig[i, 0] + row[5] * sighting.by_rig[i, 1])
        out[i] = moved + row[3] * sighting.growth[i] if of_point else 0.0
    out[3], out[4], out[5] = row[5] * z - row[6] * y, row[6] * x - row[4] * z, row[4] * y - row[5] * x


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
            gradient[members[a], i] += links[a, 3, i]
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
            _add_product(blocks[slot], 6, links[a], links[b], -1.0)
