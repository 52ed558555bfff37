"""Proposals to join two segments, while they wait for ICP to check one of them, or for others to agree."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import ne
from typing import NamedTuple

import numpy as np

from cairn_core.geometry import Pose, make_pose
from cairn_core.records import DepthFrame, Key, ModelView
from cairn_tracking import icp
from cairn_tracking.changes import misfit, nudged
from cairn_tracking.loops.graph import Graph
from cairn_tracking.loops.search import same_placement
from cairn_tracking.loops.ties import Tie
from cairn_tracking.small import hat

_QUORUM = 3  # agreeing proposals that do without ICP
_AMONG_REPEATS = 3
_REMEMBERED = 12
_NEAR_KEYFRAMES = 8  # between a proposal and the depth frame that checks it
_MIN_OVERLAP = 0.1
_MIN_AGREEING = 0.6
_SCALE_SIGMA = 0.03  # of a young segment against an old one
_MAX_SCALE_ERROR, _MAX_YOUNG_SCALE_ERROR = 0.15, 0.25


class Verdict(NamedTuple):
    tie: Tie
    agrees: bool | None  # None if the two do not overlap


class Joins:
    def __init__(self) -> None:
        self._proposed: deque[Tie] = deque(maxlen=_REMEMBERED)
        self._refused: deque[Tie] = deque(maxlen=_REMEMBERED)
        self._frames: deque[DepthFrame] = deque(maxlen=_NEAR_KEYFRAMES)
        self._waiting: Tie | None = None  # for its model view and a depth frame
        self._asked_at: int | None = None  # the graph's size then
        self._view: ModelView | None = None
        self._wanted: list[Key] = []
        self._confirmed: Tie | None = None
        self.ambiguous = False  # whether the wall has been seen to repeat, since the last join

    def propose(self, tie: Tie, young: bool = False) -> None:
        """A `young` keyframe is among the first of its stretch, whose scale is still rough."""
        if abs(tie.scale - 1) > (_MAX_YOUNG_SCALE_ERROR if young else _MAX_SCALE_ERROR):
            return
        self._proposed.append(tie)
        if self._waiting is None or _later(tie) - _later(self._waiting) > _NEAR_KEYFRAMES:
            self._waiting, self._view, self._wanted = tie, None, [tie.place.keyframe.key]
            self._asked_at = None

    def learn(self, depth: DepthFrame | ModelView) -> None:
        if isinstance(depth, DepthFrame):
            self._frames += [depth] if depth.depth_m.size else []
        elif self._waiting and depth.key == self._waiting.place.keyframe.key:
            self._view = depth

    def take_wanted_views(self) -> list[Key]:
        wanted, self._wanted = self._wanted, []
        return wanted

    def take_check(self, graph: Graph) -> Callable[[], Verdict] | None:
        if self._waiting is None or self._view is None:
            return None
        tie, view, later = self._waiting, self._view, _later(self._waiting)
        near = [
            frame
            for frame in self._frames
            if frame.key.segment == graph.nodes["stretch"][later]
            and abs(frame.key.keyframe - later) <= _NEAR_KEYFRAMES
        ]
        if not near:
            return None
        frame = min(near, key=lambda frame: abs(frame.key.keyframe - later))
        self._waiting = self._view = None
        return partial(check, tie, frame, view, graph.relative(later, frame.key.keyframe))

    def accept(self, verdict: Verdict) -> None:
        if verdict.agrees:
            self._confirmed = verdict.tie
        elif verdict.agrees is not None:
            self._refused.append(verdict.tie)

    def doubt(self) -> None:
        """A search found that the wall repeats. Among many such, chance will let a few proposals through."""
        self.ambiguous, self._confirmed = True, None
        if self._proposed:
            self._proposed.popleft()

    def take_join(self, graph: Graph) -> np.ndarray | None:
        """The EDGEs of a join that may be made now."""
        self._proposed = deque((p for p in self._proposed if ne(*_pair(p, graph))), _REMEMBERED)
        tie = self._confirmed or (self._proposed[-1] if self._proposed else None)
        if tie is None:
            return None
        if self._waiting and self._frames and not self._confirmed:  # where depth comes, ICP has its say first
            self._asked_at = self._asked_at or len(graph)
            if len(graph) - self._asked_at < _NEAR_KEYFRAMES:
                return None
        rivals = [other for other in self._proposed if _pair(other, graph) == _pair(tie, graph)]
        allies = [other for other in rivals if _agree(tie, other, graph)]
        refused = any(_pair(o, graph) == _pair(tie, graph) and _agree(tie, o, graph) for o in self._refused)
        if not self._confirmed and (refused or len(allies) < max(_QUORUM, 0.75 * len(rivals))):
            return None
        if self.ambiguous and len(allies) < _AMONG_REPEATS:  # ICP would agree one bay off as well
            return None
        self._confirmed = self._waiting = self._view = None
        self.ambiguous = False
        return np.concatenate([tie.edge, *(ally.edge for ally in allies if _later(ally) != _later(tie))])


def check(tie: Tie, frame: DepthFrame, model: ModelView, query_from_frame: Pose) -> Verdict:
    """ICP of a depth frame from near the tie's keyframe against the map as its place sees it."""
    # The two segments measured their scale apart, and ICP would take the difference for a shift.
    frame = replace(frame, depth_m=frame.depth_m * np.float32(tie.scale))
    offset_m = tie.scale * query_from_frame[:3, 3]
    place_from_query, covariance = tie.edge["earlier_from_later"][0], tie.edge["covariance"][0]
    guess = place_from_query @ make_pose(query_from_frame[:3, :3], offset_m)

    # The frame's pose is as doubtful as the tie's, carried along the odometry between the two.
    carry = np.eye(6)
    carry[:3, :3], carry[3:, :3] = query_from_frame[:3, :3].T, -place_from_query[:3, :3] @ hat(offset_m)
    prior = carry @ covariance @ carry.T + np.diag([0] * 3 + [_SCALE_SIGMA**2 * offset_m @ offset_m] * 3)
    aligned = icp.align(frame, icp.points_of(model), guess, prior)
    if aligned.overlap < _MIN_OVERLAP:
        return Verdict(tie, None)
    stayed = same_placement(guess, aligned.model_from_frame, tie.place.depth_m)
    if aligned.agreeing < _MIN_AGREEING or not stayed:
        return Verdict(tie, False)
    change = covariance @ carry.T @ np.linalg.solve(prior, misfit(guess, aligned.model_from_frame))
    edge = tie.edge.copy()
    edge["earlier_from_later"] = nudged(place_from_query, change)
    return Verdict(tie._replace(edge=edge), True)


def _later(tie: Tie) -> int:
    return int(tie.edge["later"][0])


def _pair(tie: Tie, graph: Graph) -> list[int]:
    """The segments that it would join. They are the same if they have been joined since."""
    return graph.nodes["segment"][[tie.place.index, _later(tie)]].tolist()


def _agree(tie: Tie, other: Tie, graph: Graph) -> bool:
    round_about = graph.relative(tie.place.index, other.place.index) @ other.edge["earlier_from_later"][0]
    round_about = round_about @ graph.relative(_later(other), _later(tie))
    return same_placement(tie.edge["earlier_from_later"][0], round_about, tie.place.depth_m)
