"""All that is kept of a flight to close its loops, and the choice of the next job."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cairn_core.geometry import Pose, invert
from cairn_core.records import Keyframe, Leg
from cairn_tracking.flights import APART_NS
from cairn_tracking.loops import steps
from cairn_tracking.loops.graph import NODE, Graph
from cairn_tracking.loops.joins import Joins, Verdict
from cairn_tracking.loops.places import MIN_ANCHORS, Place, Places
from cairn_tracking.loops.put_off import PutOff
from cairn_tracking.loops.recall import Recalled, outline, recall
from cairn_tracking.loops.search import Found, search
from cairn_tracking.loops.shared_frame import join_in_place
from cairn_tracking.loops.solver import solve, solve_guided
from cairn_tracking.loops.steps import Bridge
from cairn_tracking.loops.ties import Optics
from cairn_tracking.past import Past

Result = Found | Verdict | Graph | Recalled
Job = Callable[[], Result]

_SEARCH_EVERY, _EAGER_EVERY, _LEVEL_EVERY = 4, 2, 8  # keyframes
_SEARCH_EVERY_SHARE, _SEARCH_AT_LEAST = 0.008, 12  # a long flight searches less often, as each costs more
_FIRSTS, _YOUNG = 5, 30
_EAGER_S = 5.0  # after a break or a proposal
# Recognition is slow. It rests for a share of the time since then, up to a limit that grows with its cost.
_REST_SHARE, _MOST_REST_S, _REST_S_PER_PLACE = 0.15, 5.0, 0.02
_SOLVE_EVERY_SHARE = 0.03  # of the graph's size, so that the cost for each keyframe does not grow
_GUIDE_EVERY_S, _GUIDE_EVERY_SHARE = 15.0, 0.1  # or of the flight so far


class Atlas:
    def __init__(self, upright: bool = True, most_rest_s: float = _MOST_REST_S, outside: bool = False):
        """Poses from `outside` are never moved."""
        self.graph, self.joins, self._places = Graph(upright=upright), Joins(), Places()
        self.closed = False  # no keyframe follows for now, so nothing should wait for one
        self._most_rest_s, self._outside = most_rest_s, outside
        self._newest: Place | None = None
        self._optics = Optics(np.empty(0), 0.0)
        self._firsts: deque[Place] = deque()  # of a new stretch, still to be searched for
        self._put_off, self._busy = PutOff(), False
        self._searched = self._solved = self._solved_loops = self._broken = 0
        self._recognised_ns = self._guided_ns = 0
        self._hope_ns = -math.inf  # of the last break or proposal
        self._recall: Job | None = None
        self._recalled_loops = self._frame_checks = 0
        self._past: Past | None = None

    def resume(self, past: Past) -> None:
        self._past = past
        self.graph = replace(outline(past.poses, self.graph.upright), stored=len(past.poses))
        self.graph.nodes["stamp_ns"], self.graph.nodes["stretch"] = past.end_ns, past.last.key.segment
        self._newest = Place(replace(past.last, stamp_ns=past.end_ns), past.poses.map_from_camera[-1, 2, :3])
        self._searched, self._solved, self._guided_ns = len(past.poses) - 1, len(past.poses), past.end_ns
        pairs = [pair for flight in past.flights for pair in flight.progress.get("loop_ends", [])]
        pairs = [pair for pair in pairs if max(pair) < len(past.poses)]  # a full card ends a scan early
        self._recall = partial(recall, past.folder, past.poses, pairs)

    @property
    def loops(self) -> np.ndarray:
        """The EDGEs of this flight."""
        return self.graph.loops[self._recalled_loops :]

    def add(
        self, keyframe: Keyframe, leg: Leg, poses: tuple[Pose, Pose], optics: Optics, bridge: Bridge | None
    ) -> None:
        """`poses` are map_from_odom and odom_from_camera. `bridge` counts only at the start of a stretch."""
        (_, stretch, index), (map_from_odom, odom_from_camera) = keyframe.key, poses
        before, place = self._newest, Place(keyframe, odom_from_camera[2, :3])
        segment, step = stretch, (np.eye(4), 0.0, 0.0)
        if before:
            if steps.is_break(before, place):
                self._broken, self._hope_ns = index, keyframe.stamp_ns
            last, goes_on = self.graph.nodes[-1], before.keyframe.key.segment == stretch
            if goes_on:
                moved = invert(last["odom_from_camera"]) @ odom_from_camera
                step = moved, *steps.flown(place, moved, leg, optics, index - self._broken)
            else:
                step = (
                    bridge.step_to(odom_from_camera) if bridge else (np.eye(4), *steps.unknown(before, place))
                )
            if goes_on or (
                self._past and self._outside and self._past.same_frame and index == self.graph.stored
            ):
                segment = last["segment"]
        node = np.array([(keyframe.stamp_ns, stretch, segment, odom_from_camera, map_from_odom, *step)], NODE)
        self.graph = self.graph.grown(node, leg)
        self._guided_ns = self._guided_ns if before else keyframe.stamp_ns
        self._newest, self._optics, self.closed = place, optics, False
        self._places.add(place, self.graph)
        first = self.graph.nodes["stretch"].searchsorted(stretch)
        if 0 < first > index - _FIRSTS and len(place.anchors) >= MIN_ANCHORS:
            self._firsts.append(place)

    def revise(self, indices: Sequence[int], odom_from_camera: Pose) -> None:
        """The window's latest word on the newest keyframes.

        An adjustment also slides the window as a whole, away from the keyframes that have left it. The map
        takes only its new shape, and keeps its first keyframe in place.
        """
        nodes = self.graph.nodes.copy()
        slide = nodes["odom_from_camera"][indices[0]] @ invert(odom_from_camera[0])
        nodes["map_from_odom"][indices] = nodes["map_from_odom"][indices] @ slide
        nodes["odom_from_camera"][indices] = odom_from_camera
        nodes["previous_from_camera"][indices[1:]] = invert(odom_from_camera[:-1]) @ odom_from_camera[1:]
        self.graph = replace(self.graph, nodes=nodes)

    def take_job(self) -> Job | None:
        if self._busy:
            return None
        if self._outside:
            job = self._frame_check()
        else:
            job, self._recall = self._recall or self.joins.take_check(self.graph), None
            job = job or self._join() or self._guidance() or self._solution()
            job = job or self._search_back() or self._search()
        self._busy = job is not None
        return job

    def accept(self, result: Result) -> bool:
        """Whether the poses moved."""
        self._busy = False
        if isinstance(result, Graph):
            self.graph = self.graph.following(result)
        elif isinstance(result, Recalled):
            self.graph, self._places.kept = self.graph.after(result.graph), result.places + self._places.kept
            self._solved_loops = self._recalled_loops = len(self.graph.loops)
        elif isinstance(result, Verdict):
            self.joins.accept(result)
            self._hope_ns = -math.inf if result.agrees is False else self._hope_ns
        else:
            self._note(result)
        return isinstance(result, Graph)

    def _note(self, found: Found) -> None:
        if found.recognised:
            self._recognised_ns = self.graph.nodes["stamp_ns"][self._searched]
        for tie in found.loops:
            self.graph = self.graph.with_loops(tie.edge)
        if found.ambiguous and not found.joins:
            self.joins.doubt()
        stretch_began = self.graph.nodes["stretch"].searchsorted(found.query.keyframe.key.segment)
        young = bool(found.query.index - stretch_began < _YOUNG)
        for tie in found.joins:
            if self.closed or not self._put_off.holds(found.query, tie, self.graph):
                self.joins.propose(tie, young)
            self._hope_ns = self._recognised_ns

    def _frame_check(self) -> Job | None:
        """Less and less often, since they may never agree."""
        segments, query = self.graph.nodes["segment"], self._newest
        if not (self._past and query) or segments[-1] in segments[: self.graph.stored]:
            return None
        if query.index - self._searched <= self._frame_checks:
            return None
        self._searched, self._frame_checks = query.index, self._frame_checks + 1
        return partial(join_in_place, self._past.folder, query, self.graph)

    def _join(self) -> Job | None:
        if (edges := self.joins.take_join(self.graph)) is None:
            return None
        return self._solving(self.graph.joined(edges), edges["later"][0])

    def _guidance(self) -> Job | None:
        graph, stamps_ns = self.graph, self.graph.nodes["stamp_ns"]
        if not len(graph.gnss) + len(graph.pressure):
            return None
        flown_ns = (stamps_ns[-1] - stamps_ns[0]) % APART_NS  # less the days between flights
        rest_ns = max(_GUIDE_EVERY_S * 1e9, _GUIDE_EVERY_SHARE * flown_ns)
        if stamps_ns[-1] - self._guided_ns < rest_ns:
            return None
        self._guided_ns = stamps_ns[-1]
        return partial(solve_guided, graph, graph.nodes["segment"][-1])

    def _solution(self) -> Job | None:
        graph, new_nodes = self.graph, len(self.graph) - self._solved
        rested = new_nodes > _SOLVE_EVERY_SHARE * len(graph)
        if len(graph.loops) > self._solved_loops and (rested or self.closed):
            return self._solving(graph, graph.loops["later"][-1])
        # With no loop, gravity still has to keep the map upright.
        return self._solving(graph, -1) if graph.upright and rested and new_nodes >= _LEVEL_EVERY else None

    def _solving(self, graph: Graph, node: int) -> Job:
        self._solved, self._solved_loops = len(graph), len(graph.loops)
        return partial(solve, graph, graph.nodes["segment"][node])

    def _search_back(self) -> Job | None:
        """A stretch's first keyframes come all at once, and are the nearest to where the last one ended."""
        segments = self.graph.nodes["segment"]
        while (
            query := self._firsts.popleft() if self._firsts else self._put_off.take(self.graph, self.closed)
        ):
            own, kept = segments[query.index], self._places.kept
            if places := [p for p in kept if p.index < query.index and segments[p.index] != own]:
                places += [p for p in kept if segments[p.index] == own]
                self._searched = max(self._searched, query.index)
                return partial(search, query, places, self.graph, self._optics, True)
        return None

    def _search(self) -> Job | None:
        query, places = self._newest, self._places.kept
        if query is None or not places or len(query.anchors) < MIN_ANCHORS:
            return None
        waited_s = (query.keyframe.stamp_ns - self._hope_ns) * 1e-9
        every = max(_SEARCH_EVERY, _SEARCH_EVERY_SHARE * (len(self.graph) - self.graph.stored))
        every = _EAGER_EVERY if waited_s < _EAGER_S else min(every, _SEARCH_AT_LEAST)
        if query.index - self._searched < every:
            return None
        rest_s = min(_REST_SHARE * waited_s, self._most_rest_s + _REST_S_PER_PLACE * len(places))
        may_recognise = query.keyframe.stamp_ns - self._recognised_ns > rest_s * 1e9
        self._searched = query.index
        return partial(search, query, places, self.graph, self._optics, may_recognise)
