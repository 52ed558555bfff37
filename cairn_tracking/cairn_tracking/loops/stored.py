"""Joining what is still apart in a stored scan: in flight, jobs may have been skipped."""

from dataclasses import replace

import numpy as np

from cairn_core.geometry import invert
from cairn_core.records import KeyframePoses
from cairn_core.scan import Scan
from cairn_tracking.loops.atlas import Atlas
from cairn_tracking.loops.graph import make_edge
from cairn_tracking.loops.ties import Optics
from cairn_tracking.sightings import pixel_size

_SIGMA_PX = 0.5
_KNOWN_JOIN = np.diag([0.002] * 3 + [0.02] * 3) ** 2


def join_segments(scan: Scan) -> KeyframePoses:
    """The landed poses, with every join that can be found. Give them to `Scan.legs`, for its velocities.

    The flight is gone through again, with more searches than it had time for, and without ICP.
    """
    landed = scan.poses("landed")
    if (apart := len(np.unique(landed.segments))) < 2:
        return landed
    atlas, optics = (
        Atlas(scan.rig().has_imu, most_rest_s=0.0),
        stored_optics(scan),
    )
    for index, leg in enumerate(scan.legs(landed)):
        keyframe, nodes = scan.keyframe(index), atlas.graph.nodes
        goes_on = index > 0 and nodes["stretch"][-1] == keyframe.key.segment
        map_from_odom = nodes["map_from_odom"][-1] if goes_on else np.eye(4)
        atlas.add(keyframe, leg, (map_from_odom, landed.map_from_camera[index]), optics, None)
        if not goes_on:
            _keep_join(atlas, landed, index)
        atlas.closed = index == len(landed) - 1
        while job := atlas.take_job():
            atlas.accept(job())
    segments = atlas.graph.nodes["segment"].copy()
    if len(np.unique(segments)) == apart:
        return landed
    return replace(landed, segments=segments, map_from_camera=atlas.graph.map_from_camera)


def stored_optics(scan: Scan) -> Optics:
    tracking, sigma = scan.note("tracking"), _SIGMA_PX * pixel_size(scan.rig().camera)
    return Optics(np.array(tracking["corrections"]), sigma, tracking["depth_noise"], scan.rig().has_imu)


def _keep_join(atlas: Atlas, landed: KeyframePoses, first: int) -> None:
    """A stretch that was joined in flight hangs from the nearest keyframe that its segment had before."""
    earlier = np.flatnonzero(landed.segments[:first] == landed.segments[first])
    if len(earlier):
        relative = invert(landed.map_from_camera[earlier]) @ landed.map_from_camera[first]
        nearest = np.linalg.norm(relative[:, :3, 3], axis=1).argmin()
        atlas.graph = atlas.graph.joined(make_edge(earlier[nearest], first, relative[nearest], _KNOWN_JOIN))
