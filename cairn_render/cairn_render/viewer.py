"""A copy of the map that follows fusion's updates, and pictures of it."""

from collections.abc import Iterable

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose, invert
from cairn_core.records import KeyframePoses, MapUpdate, Submap
from cairn_core.surfels import bounds, boxes_in_view, fit_to_show, select
from cairn_render.raster import Canvas
from cairn_render.settings import RenderSettings


class Viewer:
    def __init__(self, settings: RenderSettings):
        self.settings = settings
        self._poses: KeyframePoses | None = None
        self._shown: dict[int, tuple[Submap, np.ndarray]] = {}  # by keyframe, each with its box

    def set_poses(self, poses: KeyframePoses) -> None:
        if self._poses is None or poses.scan != self._poses.scan or poses.revision >= self._poses.revision:
            self._poses = poses

    def apply(self, update: MapUpdate) -> None:
        for keyframe in update.removed:
            self._shown.pop(keyframe, None)
        self._take(update.changed)

    def replace(self, submaps: Iterable[Submap]) -> None:
        self._shown.clear()
        self._take(submaps)

    def draw(self, segment: int, map_from_camera: Pose, view: Pinhole) -> np.ndarray:
        """An RGB picture of a segment, as the table numbers it. A submap with no pose yet is left out."""
        canvas, poses = Canvas(view), self._poses
        if poses is not None:
            for keyframe, (submap, box) in sorted(self._shown.items()):
                if submap.key.scan == poses.scan and poses.lists(keyframe, segment):
                    camera_from_submap = invert(map_from_camera) @ poses.map_from_camera[keyframe]
                    if boxes_in_view(box[None], camera_from_submap[None], view)[0]:
                        canvas.draw(submap.surfels, camera_from_submap)
        return canvas.colour()

    def _take(self, submaps: Iterable[Submap]) -> None:
        for submap in submaps:
            self._shown.pop(submap.key.keyframe, None)
            if len(surfels := select(submap.surfels, fit_to_show(submap.surfels))):
                self._shown[submap.key.keyframe] = Submap(submap.key, surfels), bounds(surfels)
