"""What was picked or painted on an export hangs from a keyframe, so that it can follow a map that moves."""

from typing import NamedTuple

import numpy as np

from cairn_core.geometry import Pose, invert
from cairn_export.source import Source


class Hosts(NamedTuple):
    keyframes: np.ndarray  # names with the stamp: a recording that is mapped afresh may choose other frames
    map_from_camera: Pose

    @staticmethod
    def of(source: Source) -> "Hosts":
        names = [f"{index} at {source.load(index).stamp_ns}" for index in source.keyframes]
        return Hosts(np.array(names), source.map_from_camera)

    def nearest(self, point_map_m: np.ndarray) -> dict:
        """A host, for a JSON file."""
        row = np.linalg.norm(self.map_from_camera[:, :3, 3] - point_map_m, axis=1).argmin()
        return {"keyframe": str(self.keyframes[row]), "map_from_camera": self.map_from_camera[row]}

    def map_from_earlier(self, host: dict) -> Pose | None:
        """How the map has moved round a host. None if this map lacks it."""
        rows = np.flatnonzero(self.keyframes == host["keyframe"])
        return (
            self.map_from_camera[rows[0]] @ invert(np.array(host["map_from_camera"])) if len(rows) else None
        )
