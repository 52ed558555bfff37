"""Matches with an earlier flight that come too soon to be believed.

Close to a wall, one view holds one window bay. If both flights have seen little more, neither can show yet
whether it repeats.
"""

from collections import deque

import numpy as np

from cairn_tracking.loops.graph import Graph
from cairn_tracking.loops.places import Place
from cairn_tracking.loops.ties import Tie

_WIDE_M = 9.0  # holds any usual bay twice
_TURNED = 0.85  # the length of the cameras' mean axis, below which they have seen more than one wall
_KEPT = 6


class PutOff:
    def __init__(self) -> None:
        self._queries: deque[Place] = deque(maxlen=_KEPT)

    def holds(self, query: Place, tie: Tie, graph: Graph) -> bool:
        """Whether the tie must wait. If so, its keyframe is kept to be searched for again."""
        if not tie.place.index < graph.stored <= query.index:
            return False
        if _is_wide(tie.place, graph) or _is_wide(query, graph):
            return False
        self._queries.append(query)
        return True

    def take(self, graph: Graph, closed: bool) -> Place | None:
        due = self._queries and (closed or _is_wide(self._queries[0], graph))
        return self._queries.popleft() if due else None


def _is_wide(place: Place, graph: Graph) -> bool:
    """Whether its segment has seen much wall, across the view."""
    members = np.flatnonzero(graph.nodes["segment"] == graph.nodes["segment"][place.index])
    cameras = graph.relative(place.index, members)
    across = np.cross(place.up, [0.0, 0.0, 1.0]) if graph.upright else np.array([1.0, 0.0, 0.0])
    looked_at_m = cameras[:, :3, 3] + place.depth_m * cameras[:, :3, 2]
    width_m = np.ptp(looked_at_m @ across) + np.ptp(place.points_m @ across)
    return bool(width_m > _WIDE_M or np.linalg.norm(cameras[:, :3, 2].mean(axis=0)) < _TURNED)
