"""Surfels of one kind, in patches that hang from keyframes."""

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose, invert
from cairn_core.records import Key, KeyframePoses
from cairn_core.surfels import bounds, boxes_in_view, join, moved

_REACH = 0.3  # how far from its keyframe a patch takes new surfels, as a share of their depth
_SAME_WAY = 0.9  # the least cosine between the two cameras' axes, so that one picture can show a whole patch


class Layer:
    """A patch is named by its keyframe's number."""

    def __init__(self) -> None:
        self.surfels: dict[int, np.ndarray] = {}
        self.keys: dict[int, Key] = {}
        self.touched: set[int] = set()
        self.boxes = np.empty((0, 2, 3))  # by keyframe; NaN where no patch hangs

    def put(self, patch: int, surfels: np.ndarray) -> None:
        """Its box stays: only `add` can make a patch larger."""
        self.touched.add(patch)
        if len(surfels):
            self.surfels[patch] = surfels
        else:
            del self.surfels[patch], self.keys[patch]
            self.boxes[patch] = np.nan

    def add(self, key: Key, surfels: np.ndarray, hosts: list[int], poses: KeyframePoses) -> None:
        """Hang surfels in that keyframe's frame from a host nearby, so that revisits add no patches."""
        if not len(surfels):
            return
        host_from_camera = invert(camera_from(poses, key.keyframe, hosts))
        distances_m = np.linalg.norm(host_from_camera[:, :3, 3], axis=1)
        distances_m[host_from_camera[:, 2, 2] < _SAME_WAY] = np.inf
        if hosts and distances_m.min() < _REACH * np.median(surfels["position_m"][:, 2]):
            key = self.keys[hosts[distances_m.argmin()]]
            surfels = moved(host_from_camera[distances_m.argmin()], surfels)
        patch = key.keyframe
        if patch in self.surfels:
            surfels = join([self.surfels[patch], surfels])
        if patch >= len(self.boxes):
            self.boxes = np.concatenate([self.boxes, np.full((patch + 1, 2, 3), np.nan)])
        self.keys[patch], self.boxes[patch] = key, bounds(surfels)
        self.put(patch, surfels)

    def in_view(self, keyframe: int, view: Pinhole, poses: KeyframePoses) -> list[tuple[int, Pose]]:
        """The patches, oldest first, each with its camera_from_patch."""
        patches = self.beside(keyframe, poses)
        camera_from_patch = camera_from(poses, keyframe, patches)
        seen = boxes_in_view(self.boxes[patches], camera_from_patch, view)
        return list(zip(patches[seen].tolist(), camera_from_patch[seen], strict=True))

    def patches(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.boxes[:, 0, 0]))

    def beside(self, keyframe: int, poses: KeyframePoses) -> np.ndarray:
        """The patches in the keyframe's segment, as the table has it now."""
        patches = self.patches()
        return patches[poses.segments[patches] == poses.segments[keyframe]]


def camera_from(poses: KeyframePoses, keyframe: int, others: list[int] | np.ndarray) -> Pose:
    return invert(poses.map_from_camera[keyframe]) @ poses.map_from_camera[others]
