"""The pose graph: a node for each keyframe, odometry between neighbours, and the loops that were found.

A graph is never changed once it is made, so a job can work on one while the flight goes on.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from cairn_core.geometry import Pose, invert
from cairn_core.measurements import GNSS, PRESSURE
from cairn_core.records import Leg
from cairn_tracking.changes import misfit
from cairn_tracking.navigation.factors import Navigation

NODE = np.dtype(
    [
        ("stamp_ns", "i8"),
        ("stretch", "i4"),  # of unbroken tracking, as in its Key
        ("segment", "i4"),
        ("odom_from_camera", "f8", (4, 4)),
        ("map_from_odom", "f8", (4, 4)),
        # The step from the node before. At the start of a stretch it is a bridge: a gate, but no evidence.
        ("previous_from_camera", "f8", (4, 4)),
        ("step_rad2", "f8"),
        ("step_m2", "f8"),
    ]
)

# The covariance is that of a change to the pose, as in changes.py.
EDGE = np.dtype(
    [("earlier", "i8"), ("later", "i8"), ("earlier_from_later", "f8", (4, 4)), ("covariance", "f8", (6, 6))]
)

_GATE_MARGIN = 2.0  # steps' errors are not independent
_SCALE_SIGMA, _TILT_SIGMA_RAD = 0.015, 0.003  # errors that do not add up step by step


def make_edge(earlier: int, later: int, earlier_from_later: Pose, covariance: np.ndarray) -> np.ndarray:
    """A table of one."""
    return np.array([(earlier, later, earlier_from_later, covariance)], EDGE)


class Guide(NamedTuple):
    """GNSS and barometer factors on the first nodes of a segment. They are too slow to fit for every loop."""

    segment: int
    nodes: int
    navigation: Navigation


@dataclass(frozen=True)
class Graph:
    nodes: np.ndarray = field(default_factory=lambda: np.empty(0, NODE))
    loops: np.ndarray = field(default_factory=lambda: np.empty(0, EDGE))
    gnss: np.ndarray = field(default_factory=lambda: np.empty(0, GNSS))
    pressure: np.ndarray = field(default_factory=lambda: np.empty(0, PRESSURE))
    guide: Guide | None = None
    upright: bool = True  # whether an IMU has found gravity for each node
    stored: int = 0  # the first so many nodes are of earlier flights

    def __len__(self) -> int:
        return len(self.nodes)

    @cached_property
    def map_from_camera(self) -> Pose:
        return self.nodes["map_from_odom"] @ self.nodes["odom_from_camera"]

    def relative(self, a: np.ndarray | int, b: np.ndarray | int) -> Pose:
        """a_from_b, as the map has them now."""
        return invert(self.map_from_camera[a]) @ self.map_from_camera[b]

    def grown(self, node: np.ndarray, leg: Leg) -> "Graph":
        """By a table of one NODE, and the readings on the way to it."""
        return replace(
            self,
            nodes=np.concatenate([self.nodes, node]),
            gnss=np.concatenate([self.gnss, leg.gnss]),
            pressure=np.concatenate([self.pressure, leg.pressure]),
        )

    def with_loops(self, edges: np.ndarray) -> "Graph":
        return replace(self, loops=np.concatenate([self.loops, edges]))

    def drift(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        """For each node, the sigma in radians and in metres of `node` against it, by the surest path."""
        nodes, loops, count = self.nodes, self.loops, len(self)
        spread = np.diagonal(loops["covariance"], axis1=1, axis2=2).reshape(-1, 2, 3).max(axis=2)
        steps = np.column_stack([nodes["step_rad2"], nodes["step_m2"]])[1:]
        bridged = np.diff(nodes["stretch"]) != 0
        steps[~bridged] *= _GATE_MARGIN**2
        variances = np.concatenate([steps, _GATE_MARGIN**2 * spread])
        earlier = np.concatenate([np.arange(count - 1), loops["earlier"]])
        later = np.concatenate([np.arange(1, count), loops["later"]])

        # The poses do not obey bridges, nor loops that have yet to be solved.
        loose = np.concatenate([np.flatnonzero(bridged), count - 1 + np.arange(len(loops))])
        if len(loose):
            measured = np.concatenate([nodes["previous_from_camera"][1:], loops["earlier_from_later"]])[loose]
            errors = misfit(measured, self.relative(earlier[loose], later[loose]))
            variances[loose] += (errors.reshape(-1, 2, 3) ** 2).sum(axis=2)

        levers_m2 = ((self.map_from_camera[:, :3, 3] - self.map_from_camera[node, :3, 3]) ** 2).sum(axis=1)
        variances[:, 1] += variances[:, 0] * levers_m2[later]
        # Loops go below the diagonal, or one between neighbours would be added to their step.
        ends = np.column_stack([earlier, later])
        ends[count - 1 :] = ends[count - 1 :, ::-1]
        rad2, m2 = (
            dijkstra(csr_array((weights, tuple(ends.T)), (count, count)), directed=False, indices=node)
            for weights in variances.T
        )
        return np.sqrt(rad2 + _TILT_SIGMA_RAD**2), np.sqrt(m2 + _SCALE_SIGMA**2 * levers_m2)

    def joined(self, edges: np.ndarray) -> "Graph":
        """The smaller of the two segments that the edges connect moves into the other, as the first says.

        What earlier flights have mapped counts first, so that a scan keeps its frame.
        """
        earlier, later, earlier_from_later, _ = edges[0]
        segments, poses = self.nodes["segment"], self.map_from_camera
        stays, moves = segments[earlier], segments[later]
        move = poses[earlier] @ earlier_from_later @ invert(poses[later])
        sizes = [(np.sum(segments[: self.stored] == s), np.sum(segments == s)) for s in (stays, moves)]
        if sizes[1] > sizes[0]:
            stays, moves, move = moves, stays, invert(move)
        nodes, moving = self.nodes.copy(), segments == moves
        nodes["map_from_odom"][moving] = move @ nodes["map_from_odom"][moving]
        nodes["segment"][moving] = stays
        return replace(self.with_loops(edges), nodes=nodes, guide=None)

    def after(self, recalled: "Graph") -> "Graph":
        """With the stored nodes in full. No loop has been sought yet."""
        return replace(
            self,
            nodes=np.concatenate([recalled.nodes, self.nodes[len(recalled) :]]),
            loops=recalled.loops,
            gnss=np.concatenate([recalled.gnss, self.gnss]),
            pressure=np.concatenate([recalled.pressure, self.pressure]),
        )

    def following(self, solved: "Graph") -> "Graph":
        """Take over an older graph's solution. Newer nodes of its last stretch follow its last node."""
        nodes, known = self.nodes.copy(), len(solved)
        carried = known + np.flatnonzero(nodes["stretch"][known:] == solved.nodes["stretch"][-1])
        for name in ("map_from_odom", "segment"):
            nodes[name][:known], nodes[name][carried] = solved.nodes[name], solved.nodes[name][-1]
        return replace(self, nodes=nodes, loops=solved.loops, guide=solved.guide)
