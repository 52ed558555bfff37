"""What an export is made from: the main segment of a finished scan, in `map`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cairn_core.camera import Camera
from cairn_core.geometry import Pose
from cairn_core.records import Keyframe
from cairn_core.scan import Scan
from cairn_core.surfels import gather


@dataclass(frozen=True)
class Source:
    surfels: np.ndarray  # SURFEL
    keyframes: np.ndarray  # (N,) their numbers in the scan
    map_from_camera: Pose  # (N, 4, 4)
    camera: Camera  # as finishing corrected it; a keyframe's own is as calibrated
    load: Callable[[int], Keyframe]  # by its number


def read_source(scan: Scan, camera: Camera) -> Source:
    poses = scan.poses("final")
    members = np.flatnonzero(poses.segments == poses.main_segment())
    surfels = gather(scan.submaps("final"), poses, poses.main_segment())
    return Source(surfels, members, poses.map_from_camera[members], camera, scan.keyframe)
