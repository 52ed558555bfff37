"""Distances that were taped on the building. The first sets the scale of an export; the others check it."""

from dataclasses import dataclass

import numpy as np

from cairn_core.geometry import invert, transform_points
from cairn_core.records import KeyframePoses
from cairn_core.scan import Scan


@dataclass(frozen=True)
class Tape:
    """Each end hangs from a keyframe, so it stays on its spot when the scan is resumed or finished again."""

    keyframes: list[int]  # two
    ends_camera_m: list[list[float]]
    taped_m: float

    @staticmethod
    def between(ends_map_m: np.ndarray, taped_m: float, poses: KeyframePoses) -> "Tape":
        """From two points of the main segment."""
        members = np.flatnonzero(poses.segments == poses.main_segment())
        eyes_m = poses.map_from_camera[members, :3, 3]
        hosts = members[np.linalg.norm(ends_map_m[:, None] - eyes_m, axis=2).argmin(1)]
        ends = map(transform_points, invert(poses.map_from_camera[hosts]), ends_map_m)
        return Tape(hosts.tolist(), [end.tolist() for end in ends], taped_m)

    def ends_map_m(self, poses: KeyframePoses) -> np.ndarray:
        cameras = poses.map_from_camera[self.keyframes]
        return np.array([*map(transform_points, cameras, np.array(self.ends_camera_m))])

    def mapped_m(self, poses: KeyframePoses) -> float:
        return float(np.linalg.norm(np.subtract(*self.ends_map_m(poses))))


def read_tapes(scan: Scan) -> list[Tape]:
    return [Tape(**fields) for fields in scan.note("tapes", [])]


def write_tapes(scan: Scan, tapes: list[Tape]) -> None:
    scan.set_note("tapes", [vars(tape) for tape in tapes])
