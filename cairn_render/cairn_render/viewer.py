"""A scene that follows fusion's updates and tracking's poses."""

from collections.abc import Iterable

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose, invert
from cairn_core.records import KeyframePoses, MapUpdate, Submap
from cairn_core.surfels import fit_to_show, select
from cairn_render.backends import Backend
from cairn_render.picture import Picture
from cairn_render.scene import Scene


class Viewer:
    """One scan's. An update costs nothing until a picture is wanted."""

    def __init__(self, backend: Backend):
        self.scene = Scene(backend)
        self._changed: dict[int, np.ndarray] = {}

    def apply(self, update: MapUpdate) -> None:
        for keyframe in update.removed:
            self.scene.remove(keyframe)
            self._changed.pop(keyframe, None)
        self._changed |= {submap.key.keyframe: submap.surfels for submap in update.changed}

    def replace(self, submaps: Iterable[Submap]) -> None:
        self.scene = Scene(self.scene.backend)
        self._changed = {submap.key.keyframe: submap.surfels for submap in submaps}

    def draw(
        self,
        poses: KeyframePoses,
        segment: int,
        map_from_camera: Pose,
        view: Pinhole,
        fronts_only: bool = True,
    ) -> Picture:
        """A segment, as the table numbers it. A submap with no pose yet is left out.

        A real camera sees no wall's back. Drawn, the far side of a building would fill the near side's gaps.
        """
        while self._changed:
            keyframe, surfels = self._changed.popitem()
            self.scene.put(keyframe, select(surfels, fit_to_show(surfels)))
        camera_from_submaps = invert(map_from_camera) @ poses.map_from_camera
        return self.scene.draw(
            camera_from_submaps, view, poses.segments == segment, patched=True, fronts_only=fronts_only
        )
