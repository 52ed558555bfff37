"""After landing: each keyframe is aligned with earlier ones that saw the same surface."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from cairn_core.geometry import Pose, invert
from cairn_core.records import KeyframePoses
from cairn_core.scan import Scan
from cairn_tracking import icp
from cairn_tracking.changes import misfit
from cairn_tracking.links import LINK, make_link
from cairn_tracking.loops import steps
from cairn_tracking.loops.graph import EDGE, Graph
from cairn_tracking.loops.places import Place
from cairn_tracking.loops.recall import outline, stored_optics
from cairn_tracking.loops.solver import solve
from cairn_tracking.loops.ties import Surveyor, sensed_edge

_NEAR = 0.45  # a shift as a share of the depth, plus a turn in radians
_MOST_PARTNERS = 2
_LONGEST_VISIT = 30  # keyframes
_DOUBTS = (
    0.01,
    0.04,
)  # of the flown poses, in radians and as a share of the depth: first one, then the other
_DRIFTED_SIGMAS = 4.0
_MIN_OVERLAP, _MIN_AGREEING = 0.25, 0.7


def retie(scan: Scan, landed: KeyframePoses) -> tuple[KeyframePoses, int]:
    """With no IMU: a pose graph of the steps as flown and new ties. Returns how many were tied, too."""
    cameras, optics, pairs = landed.map_from_camera, stored_optics(scan), _Pairs(scan, landed.map_from_camera)
    nodes, edges = outline(landed, upright=False).nodes, [np.empty(0, EDGE)]
    for later, node in enumerate(nodes):
        query, distance_m = pairs.place(later), float(np.linalg.norm(node["previous_from_camera"][:3, 3]))
        node["stretch"] = query.keyframe.key.segment
        node["step_rad2"], node["step_m2"] = steps.tracked(query, distance_m, 0.0, optics, later)
        for earlier in pairs.partners(later, np.flatnonzero(landed.segments[:later] == node["segment"])):
            aligned, prior = pairs.align(earlier, later)
            if aligned and not aligned.free:
                edges.append(sensed_edge(earlier, later, aligned, prior))
            elif tie := Surveyor(query, optics).tie(
                pairs.place(earlier), invert(cameras[earlier]) @ cameras[later]
            ):
                edges.append(tie.edge)
    graph = Graph(nodes, np.concatenate(edges), upright=False)
    # A tie has errors of its own, so poses that agree with theirs are better left as they are.
    for segment in np.unique(landed.segments[graph.loops["later"][_sigmas_off(graph) > _DRIFTED_SIGMAS]]):
        graph = solve(graph, segment)
    return replace(landed, map_from_camera=graph.map_from_camera), len(np.unique(graph.loops["later"]))


def measure_links(scan: Scan, members: np.ndarray, cameras: Pose) -> np.ndarray:
    """Where there is an IMU: LINKs for the adjustment of those keyframes, which are its nodes."""
    everywhere = np.zeros((members[-1] + 1, 4, 4))
    everywhere[members] = cameras
    pairs, links = _Pairs(scan, everywhere), [np.empty(0, LINK)]
    for node, later in enumerate(members.tolist()):
        for earlier in [*members[:node][-1:].tolist(), *pairs.partners(later, members[:node])]:
            if aligned := pairs.align(earlier, later)[0]:
                other = int(members.searchsorted(earlier))
                links.append(make_link(other, node, aligned.model_from_frame, aligned.information))
    return np.concatenate(links)


def _sigmas_off(graph: Graph) -> np.ndarray:
    """Of each loop from the poses, RMS."""
    loops = graph.loops
    errors = misfit(loops["earlier_from_later"], graph.relative(loops["earlier"], loops["later"]))
    return np.sqrt(np.einsum("ni,nij,nj->n", errors, np.linalg.inv(loops["covariance"]), errors) / 6)


class _Pairs:
    def __init__(self, scan: Scan, cameras: Pose):
        self._cameras = cameras
        self.place = lru_cache(maxsize=32)(lambda index: Place(scan.keyframe(index), cameras[index, 2, :3]))
        self._sensed = lru_cache(maxsize=2)(lambda index: self.place(index).sensed())
        self._points = lru_cache(maxsize=128)(self._points_of)

    def partners(self, later: int, candidates: np.ndarray) -> Iterator[int]:
        """Of those that the camera has come back to: the first, and one from half-way since.

        Within one visit, the flight's map is a better guide than any pair of images.
        """
        if not len(points := self._points(later)):
            return
        relative = invert(self._cameras[later]) @ self._cameras[candidates]
        apart = np.linalg.norm(relative[:, :3, 3], axis=1) / np.median(points[:, 2])
        apart += np.arccos(np.clip(relative[:, 2, 2], -1.0, 1.0))
        left = max(candidates[apart > _NEAR].max(initial=-1), later - _LONGEST_VISIT)
        near = candidates[(apart < _NEAR) & (candidates < left)]
        yield from np.unique(
            near[np.arange(_MOST_PARTNERS) * len(near) // _MOST_PARTNERS] if len(near) else near
        ).tolist()

    def align(self, earlier: int, later: int) -> tuple[icp.Alignment | None, np.ndarray]:
        """None unless they overlap and agree. Then the prior's covariance."""
        sensed, model = self._sensed(later), self._points(earlier)
        units = np.repeat([1.0, np.median(model[:, 2]) if len(model) else 1.0], 3)
        guess = invert(self._cameras[earlier]) @ self._cameras[later]
        for doubt in _DOUBTS:
            prior = np.diag(doubt * units) ** 2
            if (
                sensed
                and (found := icp.align(sensed, model, guess, prior)).overlap > _MIN_OVERLAP
                and found.agreeing > _MIN_AGREEING
                and found.floating < icp.MAX_FLOATING
            ):
                return found, prior
        return None, prior

    def _points_of(self, index: int) -> np.ndarray:
        sensed = self._sensed(index)
        return icp.points_of(sensed) if sensed else np.empty((0, 7))
