"""The fusion stage: depth frames in, a surfel map that hangs from keyframes out."""

from dataclasses import dataclass

import cv2
import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.geometry import Pose, invert
from cairn_core.records import NO_VIEW, DepthFrame, Key, KeyframePoses, MapUpdate, ModelView, Submap
from cairn_core.surfels import bounds, boxes_in_view, fit_to_show, gather, join, moved, select
from cairn_fusion.association import DROPPED, MATCHED, associate
from cairn_fusion.samples import samples_of
from cairn_fusion.settings import FusionSettings
from cairn_render.raster import Canvas, lens_of

_SUBMAP_REACH = 0.3  # how far from its keyframe a submap takes new surfels, as a share of their depth


@dataclass
class _Patch:
    """A submap while it can still change."""

    key: Key
    surfels: np.ndarray
    box: np.ndarray


class Fusion:
    def __init__(self, settings: FusionSettings):
        self._settings = settings
        self._start(KeyframePoses.empty())

    def _start(self, poses: KeyframePoses) -> None:
        self.revision = 0
        self.samples = 0
        self._poses = poses
        self._newest = Key(poses.scan, 0, -1)
        self._patches: dict[int, _Patch] = {}  # by keyframe, oldest first
        self._touched: set[int] = set()
        self._view = NO_VIEW  # of the last depth frame

    def set_poses(self, poses: KeyframePoses) -> None:
        """Poses of another scan start a new map."""
        if poses.scan != self._poses.scan:
            self._start(poses)
        elif poses.revision >= self._poses.revision:
            self._poses = poses

    def integrate(self, frame: DepthFrame) -> None:
        """Fuse the frame at its keyframe's latest pose, which the poses must already list."""
        if frame.key.scan != self._poses.scan or frame.key.keyframe <= self._newest.keyframe:
            return
        self._newest = frame.key
        if not frame.depth_m.any():
            return
        self._view, samples = frame.view, samples_of(frame)
        explained, agreeing = self._update_in_view(frame, samples)
        measured = samples["views"] > 0
        self._add(frame.key, select(samples, measured & ~explained), agreeing)
        self.samples += int(measured.sum())

    def take_update(self) -> MapUpdate:
        """All that changed since the last call."""
        touched, self._touched = sorted(self._touched), set()
        self.revision += 1
        changed = [_frozen(self._patches[keyframe]) for keyframe in touched if keyframe in self._patches]
        removed = [keyframe for keyframe in touched if keyframe not in self._patches]
        return MapUpdate(self._newest, self.revision, changed, removed, self.samples)

    def submaps(self) -> list[Submap]:
        return [_frozen(patch) for patch in self._patches.values()]

    def cloud(self) -> np.ndarray:
        """The segment being flown, in `map`, thinned to the budget."""
        if not self._patches:
            return join([])
        segment, patches = int(self._poses.segments[self._newest.keyframe]), self._beside(self._newest)
        count = sum(len(patch.surfels) for patch in patches)
        share = self._settings.cloud_points / max(count, self._settings.cloud_points)
        thinned = (Submap(p.key, select(p.surfels, _spread(len(p.surfels), share))) for p in patches)
        return gather(thinned, self._poses, segment)

    def model_view(self, key: Key, view: Pinhole | None = None) -> ModelView:
        """By default in the view of the last depth frame; 0 x 0 if there has been none."""
        view = view or self._view
        canvas = Canvas(view)
        for patch, camera_from_patch in self._in_view(key, view):
            canvas.draw(patch.surfels, camera_from_patch, fit_to_show(patch.surfels))
        return ModelView(key, view, canvas.depth_m(), canvas.sigma_m(), canvas.normal())

    def _update_in_view(self, frame: DepthFrame, samples: np.ndarray) -> tuple[np.ndarray, list[_Patch]]:
        """Returns the pixels that the map explains, and the submaps that agree with the frame."""
        canvas, agreeing = Canvas(frame.view), []
        claims = np.zeros((*samples.shape, 3), np.float32)
        depth_m = np.where(samples["views"] > 0, frame.depth_m, np.float32(np.inf))
        nearest_m = cv2.erode(depth_m, np.ones((3, 3), np.uint8))
        gate = float(self._settings.gate_sigmas), self._settings.drift_percent / 100
        for patch, pose in self._in_view(frame.key, frame.view):
            verdicts = associate(patch.surfels, pose, samples, nearest_m, lens_of(frame.view), *gate, claims)
            if not (judged := np.count_nonzero(verdicts)):
                continue
            matched = verdicts == MATCHED
            canvas.draw(patch.surfels, pose, matched)
            patch.surfels = select(patch.surfels, verdicts != DROPPED)
            self._touched.add(patch.key.keyframe)
            if not len(patch.surfels):
                del self._patches[patch.key.keyframe]
            elif 2 * np.count_nonzero(matched) > judged:
                agreeing.append(patch)
        return canvas.index >= 0, agreeing

    def _add(self, key: Key, surfels: np.ndarray, agreeing: list[_Patch]) -> None:
        """Hang new surfels from a nearby submap that agrees, so that revisits add no submaps."""
        if not len(surfels):
            return
        host_from_camera = invert(self._camera_from(key, agreeing))
        distances_m = np.linalg.norm(host_from_camera[:, :3, 3], axis=1)
        if agreeing and distances_m.min() < _SUBMAP_REACH * np.median(surfels["position_m"][:, 2]):
            host, surfels = (
                agreeing[distances_m.argmin()],
                moved(host_from_camera[distances_m.argmin()], surfels),
            )
            host.surfels = join([host.surfels, surfels])
            host.box = bounds(host.surfels)
        else:
            host = self._patches[key.keyframe] = _Patch(key, surfels, bounds(surfels))
        self._touched.add(host.key.keyframe)

    def _in_view(self, key: Key, view: Pinhole) -> list[tuple[_Patch, Pose]]:
        patches = self._beside(key)
        boxes = np.array([patch.box for patch in patches]).reshape(-1, 2, 3)
        poses = self._camera_from(key, patches)
        return [(patches[i], poses[i]) for i in np.flatnonzero(boxes_in_view(boxes, poses, view))]

    def _beside(self, key: Key) -> list[_Patch]:
        """Those in the keyframe's segment, as the table has it now."""
        together = self._poses.segments == self._poses.segments[key.keyframe]
        return [patch for keyframe, patch in self._patches.items() if together[keyframe]]

    def _camera_from(self, key: Key, patches: list[_Patch]) -> Pose:
        table = self._poses.map_from_camera
        return invert(table[key.keyframe]) @ table[[patch.key.keyframe for patch in patches]]


def _frozen(patch: _Patch) -> Submap:
    return Submap(patch.key, join([patch.surfels]))


def _spread(count: int, share: float) -> np.ndarray:
    """Evenly spaced rows, that share of `count`."""
    return (np.arange(int(count * share)) / share).astype(np.intp)
