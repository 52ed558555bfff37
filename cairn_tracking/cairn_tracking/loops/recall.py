"""The job that brings a stored scan's places and pose graph back, for a flight that goes on with it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from cairn_core.geometry import Pose, invert
from cairn_core.records import KeyframePoses
from cairn_core.scan import Scan
from cairn_tracking.flights import timeline
from cairn_tracking.loops import steps
from cairn_tracking.loops.graph import NODE, Graph, make_edge
from cairn_tracking.loops.places import Place, Places
from cairn_tracking.loops.ties import Optics
from cairn_tracking.sightings import pixel_size

_SIGMA_PX = 0.5
_AS_STORED = np.diag([0.002] * 3 + [0.02] * 3) ** 2


class Recalled(NamedTuple):
    graph: Graph
    places: tuple[Place, ...]


def outline(poses: KeyframePoses, upright: bool) -> Graph:
    """Enough for the table of poses."""
    nodes, cameras = np.zeros(len(poses), NODE), poses.map_from_camera
    nodes["segment"], nodes["odom_from_camera"], nodes["map_from_odom"] = poses.segments, cameras, np.eye(4)
    nodes["previous_from_camera"] = invert(np.roll(cameras, 1, axis=0)) @ cameras
    return Graph(nodes, upright=upright)


def recall(folder: Path, poses: KeyframePoses, loops: list[list[int]]) -> Recalled:
    """The poses obey their loops already, so each pair of `loops` is only kept as it stands."""
    with Scan(folder) as scan:
        optics, places, legs = stored_optics(scan), Places(), []
        graph, before, broken = outline(poses, optics.upright), None, 0
        nodes = graph.nodes
        for index, (keyframe, leg) in enumerate(timeline(scan, poses)):
            place, node = Place(keyframe, poses.map_from_camera[index, 2, :3]), nodes[index]
            node["stamp_ns"], node["stretch"] = keyframe.stamp_ns, keyframe.key.segment
            broken = index if before and steps.is_break(before, place) else broken
            if before and before.keyframe.key.segment == keyframe.key.segment:
                moved = node["previous_from_camera"]
                node["step_rad2"], node["step_m2"] = steps.flown(place, moved, leg, optics, index - broken)
            elif before:
                node["step_rad2"], node["step_m2"] = steps.unknown(before, place)
            places.add(before := place, graph)
            legs.append((leg.gnss, leg.pressure))
    places.flush(graph)
    firsts = 1 + np.flatnonzero(np.diff(nodes["stretch"]))
    edges = [stored_join(poses, first) for first in firsts.tolist()]
    edges += [stored_edge(poses.map_from_camera, *pair) for pair in loops]
    gnss, pressure = map(np.concatenate, zip(*legs, strict=True))
    return Recalled(Graph(nodes, np.concatenate([graph.loops, *edges]), gnss, pressure), places.kept)


def stored_optics(scan: Scan) -> Optics:
    tracking, sigma = scan.note("tracking"), _SIGMA_PX * pixel_size(scan.rig().camera)
    upright = scan.rig().has_imu or tracking["outside_poses"]
    return Optics(np.array(tracking["corrections"]), sigma, tracking["depth_noise"], upright)


def stored_join(poses: KeyframePoses, first: int) -> np.ndarray:
    """An EDGE or none: a stretch that was joined hangs from the nearest keyframe that its segment had."""
    earlier = np.flatnonzero(poses.segments[:first] == poses.segments[first])
    if not len(earlier):
        return Graph().loops
    centres_m = poses.map_from_camera[:, :3, 3]
    nearest = earlier[np.linalg.norm(centres_m[earlier] - centres_m[first], axis=1).argmin()]
    return stored_edge(poses.map_from_camera, nearest, first)


def stored_edge(map_from_camera: Pose, earlier: int, later: int) -> np.ndarray:
    """An EDGE that keeps two keyframes as they stand."""
    return make_edge(earlier, later, invert(map_from_camera[earlier]) @ map_from_camera[later], _AS_STORED)
