"""Joining what is still apart in a stored scan: in flight, jobs may have been skipped."""

from dataclasses import replace

import numpy as np

from cairn_core.geometry import invert
from cairn_core.records import KeyframePoses
from cairn_core.scan import Scan
from cairn_tracking.flights import flights_of, timeline
from cairn_tracking.loops.atlas import Atlas
from cairn_tracking.loops.recall import stored_join, stored_optics
from cairn_tracking.loops.solver import mean_move


def join_segments(scan: Scan) -> KeyframePoses:
    """The landed poses, with every join that can be found. Give them to `Scan.legs`, for its velocities.

    The flight is gone through again, with more searches than it had time for, and without ICP.
    """
    landed = scan.poses("landed")
    if (apart := len(np.unique(landed.segments))) < 2:
        return landed
    optics = stored_optics(scan)
    atlas = Atlas(optics.upright, most_rest_s=0.0)
    firsts = {flight.keyframes.start for flight in flights_of(scan)}
    for index, (keyframe, leg) in enumerate(timeline(scan, landed)):
        atlas.graph = replace(atlas.graph, stored=index) if index in firsts else atlas.graph
        nodes = atlas.graph.nodes
        goes_on = index > 0 and nodes["stretch"][-1] == keyframe.key.segment
        map_from_odom = nodes["map_from_odom"][-1] if goes_on else np.eye(4)
        atlas.add(keyframe, leg, (map_from_odom, landed.map_from_camera[index]), optics, None)
        if not goes_on and len(edge := stored_join(landed, index)):
            atlas.graph = atlas.graph.joined(edge)
        atlas.closed = index == len(landed) - 1
        while job := atlas.take_job():
            atlas.accept(job())
    segments = atlas.graph.nodes["segment"].copy()
    if len(np.unique(segments)) == apart:
        return landed
    return replace(landed, segments=segments, map_from_camera=atlas.graph.map_from_camera)


def join_unbent(scan: Scan) -> KeyframePoses:
    """For outside poses: each segment moves as a whole, into the frame of the first that it is joined to."""
    landed, joined = scan.poses("landed"), join_segments(scan)
    cameras, hosts = landed.map_from_camera.copy(), dict[int, np.ndarray]()
    for segment in np.unique(landed.segments):
        own = landed.segments == segment
        move = mean_move(cameras[own], joined.map_from_camera[own], upright=True)
        if (host := hosts.setdefault(joined.segments[own][0], move)) is not move:
            cameras[own] = invert(host) @ move @ cameras[own]
    return replace(joined, map_from_camera=cameras)
