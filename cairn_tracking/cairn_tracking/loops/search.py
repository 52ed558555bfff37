"""The job that looks for one keyframe's wall among the places, and decides what may be believed."""

from collections.abc import Iterator, Sequence
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from cairn_core.geometry import Pose, invert
from cairn_tracking import patches
from cairn_tracking.changes import misfit
from cairn_tracking.loops import recognition
from cairn_tracking.loops.fixes import ANYWHERE, Whereabouts, whereabouts
from cairn_tracking.loops.graph import Graph
from cairn_tracking.loops.places import TIED_TRACKS, Place
from cairn_tracking.loops.ties import Optics, Surveyor, Tie
from cairn_tracking.sightings import pixel_size

_GATE_SIGMAS = 3.5
_TRUSTED_M = 1.0  # a gate no wider than this holds only one window bay
_FLOW_REACH_PX = 20.0  # on brickwork
_MAX_TILT_RAD = 0.05
_MAX_TURN_RAD = 0.6
_MIN_OVERLAP = 0.25
_MIN_SHARE = 0.3  # of the anchors that were sought
_CLEAR_LEAD = 0.28  # in likeness; among identical bays, chance gives nearly as much
_SHORTLIST, _MOST_TRIALS = 5, 5
_SAME_DEPTHS, _SAME_RAD = 0.05, 0.05


class Found(NamedTuple):
    query: Place
    loops: list[Tie]
    joins: list[Tie]  # proposals, at most one for each other segment
    recognised: bool  # whether recognition, which is slow, ran
    ambiguous: bool = False  # whether another segment's wall was recognised, but repeats


def search(query: Place, places: Sequence[Place], graph: Graph, optics: Optics, may_recognise: bool) -> Found:
    seeker, own = _Seeker(query, places, graph, optics), graph.nodes["segment"][query.index]
    ties = {own: seeker.expected()}
    doubtful = seeker.doubtful() if may_recognise else {}
    wanted = [segment for segment in doubtful if not ties.get(segment)]
    ties |= {segment: seeker.recognised(doubtful[segment], segment) for segment in wanted}
    loop = ties.pop(own)
    return Found(
        query, [loop] if loop else [], [tie for tie in ties.values() if tie], bool(wanted), seeker.ambiguous
    )


def same_placement(a: Pose, b: Pose, depth_m: float) -> bool:
    turn_rad, shift_m = np.linalg.norm(misfit(a, b).reshape(2, 3), axis=1)
    return bool(turn_rad < _SAME_RAD and shift_m < _SAME_DEPTHS * depth_m)


class _Seeker:
    def __init__(self, query: Place, places: Sequence[Place], graph: Graph, optics: Optics):
        self._query, self._places, self._graph = query, places, graph
        self._surveyor, self.ambiguous = Surveyor(query, optics), False
        self._indices = np.array([place.index for place in places])
        self._sigma_rad, self._sigma_m = graph.drift(query.index)
        self._query_from_place = graph.relative(query.index, self._indices)
        self._own = graph.nodes["segment"][self._indices] == graph.nodes["segment"][query.index]
        # How far the wall may be from where the map expects it.
        self._gate_m = _GATE_SIGMAS * np.hypot(self._sigma_m, self._sigma_rad * query.depth_m)[self._indices]

    def expected(self) -> Tie | None:
        """With the place that should show most of the same wall, where drift is too small to mislead."""
        overlap = self._overlap(0.0) * (self._own & (self._gate_m < _TRUSTED_M))
        overlap *= self._query_from_place[:, 2, 2] > np.cos(_MAX_TURN_RAD)
        for row in np.argsort(-overlap, kind="stable")[: np.count_nonzero(overlap > _MIN_OVERLAP)]:
            if self._is_untied(place := self._places[row]):
                tie = self._surveyor.tie(place, invert(self._query_from_place[row]))
                return tie if tie and self._believes(tie) else None
        return None

    def doubtful(self) -> dict[int, list[Place]]:
        """By segment, the places that may be in view, but not within the flow's reach of a guess."""
        reach_m = _FLOW_REACH_PX * pixel_size(self._query.keyframe.camera) * self._query.depth_m
        turn_rad = np.arccos(np.clip(self._query_from_place[:, 2, 2], -1.0, 1.0))
        possible = turn_rad < _MAX_TURN_RAD + _GATE_SIGMAS * self._sigma_rad[self._indices]
        possible &= self._overlap(self._gate_m[:, None]) > _MIN_OVERLAP
        possible &= ~self._own | (self._gate_m > min(reach_m, _TRUSTED_M))
        places: dict[int, list[Place]] = {}
        for place in compress(self._places, possible):
            if self._is_untied(place):
                places.setdefault(self._graph.nodes["segment"][place.index], []).append(place)
        return places

    def recognised(self, places: list[Place], segment: int) -> Tie | None:
        """The one placement that the gate allows, if nothing that looks as good could be the true one."""
        index, fix = self._query.index, ANYWHERE
        if joining := segment != self._graph.nodes["segment"][index]:
            fix = whereabouts(self._graph, index, segment)
        centres_m = self._graph.map_from_camera[[place.index for place in places], :3, 3]
        near = fix.sigmas_from(centres_m, slack_m=self._query.depth_m) < _GATE_SIGMAS
        ties = self._trials(list(compress(places, near)))
        allowed = [t for t in ties if self._believes(t, fix)]
        if not allowed:
            return None
        best = max(allowed, key=lambda tie: tie.likeness)
        placed = self._placed(best)
        rivals = [(tie.likeness, self._placed(tie)) for tie in ties]
        repeats = chain(self._repeats(placed), self._own_repeats(placed) if joining else ())
        for likeness, other in chain(rivals, repeats):
            if likeness > best.likeness - _CLEAR_LEAD and not self._same(placed, other):
                # The wall repeats. It may well do so on the other side too, where nothing is mapped yet.
                mirrored = placed @ invert(other) @ placed
                if self._allows(best, other, fix) or self._allows(best, mirrored, fix):
                    self.ambiguous |= bool(joining)
                    return None
        return best

    def _repeats(self, placed: Pose) -> Iterator[tuple[float, Pose]]:
        """How well the keyframe passes for one taken elsewhere on its own wall, and from where."""
        for _, shift in recognition.placements(self._query, self._query, self._graph.upright):
            if tie := self._surveyor.tie(self._query, shift):
                yield tie.likeness, placed @ tie.edge["earlier_from_later"][0]

    def _own_repeats(self, placed: Pose) -> Iterator[tuple[float, Pose]]:
        """The same for what its own segment has seen elsewhere: close to a wall, one view holds one bay."""
        query_from_map = invert(self._graph.map_from_camera[self._query.index])
        for tie in self._trials([p for p in compress(self._places, self._own) if self._is_untied(p)]):
            if np.linalg.norm((shift := query_from_map @ self._placed(tie))[:3, 3]) > _TRUSTED_M:
                yield tie.likeness, placed @ shift

    def _trials(self, places: list[Place]) -> list[Tie]:
        """The likeliest placements that differ, each measured as a loop would be."""
        proposed = [
            (votes, place, place_from_query)
            for place in recognition.most_alike(self._query, places, _SHORTLIST)
            for votes, place_from_query in recognition.placements(self._query, place, self._graph.upright)
        ]
        tried: list[Pose] = []
        ties = []
        for _, place, place_from_query in sorted(proposed, key=lambda proposal: -proposal[0]):
            placed = self._graph.map_from_camera[place.index] @ place_from_query
            if len(tried) < _MOST_TRIALS and not any(self._same(placed, other) for other in tried):
                tried.append(placed)
                ties.append(self._surveyor.tie(place, place_from_query))
        return [tie for tie in ties if tie]

    def _believes(self, tie: Tie, fix: Whereabouts = ANYWHERE) -> bool:
        return tie.share > _MIN_SHARE and self._allows(tie, self._placed(tie), fix)

    def _allows(self, tie: Tie, map_from_query: Pose, fix: Whereabouts = ANYWHERE) -> bool:
        """Whether the odometry, seen from the tie's place, and GNSS could be that wrong."""
        index, expected = tie.place.index, self._graph.map_from_camera[self._query.index]
        own_rad, own_m = np.sqrt(tie.edge["covariance"][0].diagonal().reshape(2, 3).sum(axis=1))
        turn_rad, shift_m = np.linalg.norm(misfit(expected, map_from_query).reshape(2, 3), axis=1)
        return bool(
            turn_rad < _GATE_SIGMAS * np.hypot(self._sigma_rad[index], own_rad)
            and shift_m < _GATE_SIGMAS * np.hypot(self._sigma_m[index], own_m)
            and (
                np.linalg.norm(expected[2, :3] - map_from_query[2, :3]) < _MAX_TILT_RAD
                or not self._graph.upright
            )
            and fix.sigmas_from(map_from_query[:3, 3]) < _GATE_SIGMAS
        )

    def _overlap(self, slack_m: np.ndarray | float) -> np.ndarray:
        """For each place, the share of its anchors that lie in view, at a size that patches can follow."""
        outlines_m, lens = np.array([p.outline_m for p in self._places]), self._query.keyframe.camera.pinhole
        seen_m = (
            self._query_from_place[:, :3, :3] @ outlines_m.swapaxes(1, 2) + self._query_from_place[:, :3, 3:]
        )
        x, y, z = seen_m.swapaxes(0, 1)
        inside = np.abs(x) - slack_m < (z + slack_m) * lens.width / 2 / lens.fx
        inside &= np.abs(y) - slack_m < (z + slack_m) * lens.height / 2 / lens.fy
        inside &= (z + slack_m) * patches.MAX_STRETCH > outlines_m[:, :, 2]
        return (inside & (z - slack_m < patches.MAX_STRETCH * outlines_m[:, :, 2])).mean(axis=1)

    def _placed(self, tie: Tie) -> Pose:
        return self._graph.map_from_camera[tie.place.index] @ tie.edge["earlier_from_later"][0]

    def _same(self, a: Pose, b: Pose) -> bool:
        return same_placement(a, b, self._query.depth_m)

    def _is_untied(self, place: Place) -> bool:
        return place.index != self._query.index and place.shared_tracks(self._query) <= TIED_TRACKS
