"""The fusion stage: depth frames in, a surfel map that hangs from keyframes out."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from cairn_core.camera import Pinhole
from cairn_core.records import NO_VIEW, SURFEL, DepthFrame, Key, KeyframePoses, MapUpdate, ModelView, Submap
from cairn_core.surfels import fit_to_show, gather, is_precise, join, moved, select
from cairn_fusion.association import associate
from cairn_fusion.drawing import draw
from cairn_fusion.guesses import DROPPED, KEPT, judge_guesses, measured_instead
from cairn_fusion.layer import Layer
from cairn_fusion.merging import Merger
from cairn_fusion.poll import exposure_gain, poll
from cairn_fusion.samples import brighten, samples_of
from cairn_fusion.settings import FusionSettings
from cairn_render.raster import Canvas, lens_of

_MAX_WAITING = 16  # inferred frames; losing one is harmless
_OTHER_SIDE = 0.5  # the cosine between two cameras, under which they look at different walls of a building
_NO_SAMPLES = np.empty((0, 0), SURFEL)


class Fusion:
    def __init__(self, settings: FusionSettings):
        self._settings = settings
        self._gate = float(settings.gate_sigmas), settings.drift_percent / 100
        self._waiting: deque[DepthFrame] = deque(maxlen=_MAX_WAITING)
        self._start(KeyframePoses.empty())

    def _start(self, poses: KeyframePoses) -> None:
        self.samples = 0
        self._poses = poses
        self.newest = self._reported = Key(poses.scan, 0, -1)
        self._measured, self._inferred = Layer(), Layer()  # apart, so that no guess can touch a measurement
        self._mergers = Merger(self._measured, self._gate), Merger(self._inferred, self._gate)
        self._guessed: set[int] = set()  # the keyframes whose inferred frame has been fused
        self.view = NO_VIEW  # of the last measured frame
        self._added = Submap(self.newest, join([]))  # by that frame

    def restore(self, poses: KeyframePoses, submaps: Iterable[Submap], newest: int, samples: int) -> None:
        """Go on from a stored map, which holds the keyframes up to `newest`."""
        self._start(poses)
        self.samples = samples
        self.newest = self._reported = Key(poses.scan, int(poses.segments[newest]), newest)
        for submap in submaps:
            guessed = submap.surfels["inferred"] > 0
            for layer, own in ((self._measured, ~guessed), (self._inferred, guessed)):
                layer.add(submap.key, select(submap.surfels, own), [], poses)

    @property
    def changed(self) -> bool:
        """Whether `take_changes` has news."""
        return bool(self._measured.touched or self._inferred.touched) or self.newest != self._reported

    def set_poses(self, poses: KeyframePoses) -> None:
        """Poses of another scan start a new map. Takes one step of merging, or all once they are closed."""
        if poses.scan != self._poses.scan:
            self._start(poses)
        elif poses.revision >= self._poses.revision:
            for merger in self._mergers:
                merger.notice(self._poses, poses)
            self._poses = poses
        while self.merge() and poses.closed:
            pass
        for _ in range(len(self._waiting)):
            self.integrate(self._waiting.popleft())

    def integrate(self, frame: DepthFrame) -> None:
        """Fuse the frame at its keyframe's latest pose. Only an inferred one may come before that pose."""
        key = frame.key
        if frame.inferred:
            if key.scan != self._poses.scan or key.keyframe >= len(self._poses):
                self._waiting.append(frame)
            elif key.keyframe not in self._guessed and frame.depth_m.any():
                self._guessed.add(key.keyframe)
                self._fuse_inferred(frame)
        elif key.scan == self._poses.scan and key.keyframe > self.newest.keyframe:
            self.newest = key
            if frame.depth_m.any():
                self._fuse_measured(frame)

    def merge(self) -> bool:
        """One step of joining the walls that new poses have laid over each other. False if none was left."""
        return any(merger.step(self._poses) for merger in self._mergers)

    def take_changes(self) -> dict[int, int]:
        """By keyframe, the size of each submap that changed since the last call; 0 if it is gone."""
        layers = self._measured, self._inferred
        touched = sorted(self._measured.touched | self._inferred.touched)
        self._measured.touched, self._inferred.touched, self._reported = set(), set(), self.newest
        return {patch: sum(len(layer.surfels.get(patch, ())) for layer in layers) for patch in touched}

    def update(self, keyframes: Iterable[int], revision: int = 0) -> MapUpdate:
        """Copies of those keyframes' submaps as they are now."""
        wanted, held = sorted(keyframes), self._keys()
        changed = [self._submap(held[patch]) for patch in wanted if patch in held]
        removed = [patch for patch in wanted if patch not in held]
        return MapUpdate(self.newest, revision, changed, removed, self.samples)

    def take_update(self) -> MapUpdate:
        return self.update(self.take_changes())

    def submaps(self) -> list[Submap]:
        return [self._submap(key) for _, key in sorted(self._keys().items())]

    def cloud(self, keyframe: int | None = None) -> np.ndarray:
        """That keyframe's segment, or else the one being flown: in `map`, thinned to the budget."""
        if not self._keys():
            return join([])
        keyframe = max([self.newest.keyframe, *self._guessed]) if keyframe is None else keyframe
        parts = [
            (layer.keys[patch], layer.surfels[patch])
            for layer in (self._measured, self._inferred)
            for patch in layer.beside(keyframe, self._poses)
        ]
        count = sum(len(surfels) for _, surfels in parts)
        share = self._settings.cloud_points / max(count, self._settings.cloud_points)
        thinned = (Submap(key, select(surfels, _spread(len(surfels), share))) for key, surfels in parts)
        return gather(thinned, self._poses, int(self._poses.segments[keyframe]))

    def glimpse(self, most: int) -> np.ndarray:
        """What the last depth frame was the first to measure, in `map`, and no second has yet confirmed."""
        key, surfels, segments = self._added.key, self._added.surfels, self._poses.segments
        if not len(surfels) or segments[key.keyframe] != segments[self.newest.keyframe]:
            return join([])
        surfels = select(surfels, is_precise(surfels) & ~fit_to_show(surfels))
        thinned = select(surfels, _spread(len(surfels), most / max(len(surfels), most)))
        return moved(self._poses.map_from_camera[key.keyframe], thinned)

    def model_view(self, key: Key, view: Pinhole | None = None) -> ModelView:
        """Measured surfels only. By default in the view of the last measured frame, or else 0 x 0."""
        view = view or self.view
        canvas = draw(self._measured, key.keyframe, view, self._poses)
        return ModelView(key, view, canvas.depth_m(), canvas.sigma_m(), canvas.normal())

    def _fuse_measured(self, frame: DepthFrame) -> None:
        self.view, samples = frame.view, samples_of(frame)
        explained, agreeing = self._update_in_view(frame, samples)
        measured = samples["views"] > 0
        self._added = Submap(frame.key, select(samples, measured & ~explained))
        self._measured.add(frame.key, self._added.surfels, agreeing, self._poses)
        self.samples += int(np.count_nonzero(measured))
        if self._inferred.surfels:
            self._judge_guesses(frame, np.where(measured, frame.depth_m, np.float32(0)), _NO_SAMPLES)

    def _fuse_inferred(self, frame: DepthFrame) -> None:
        samples, measured = (
            samples_of(frame),
            draw(self._measured, frame.key.keyframe, frame.view, self._poses),
        )
        measured_m = measured_instead(measured, samples)
        explained, hosts = self._judge_guesses(frame, measured_m, samples)
        wanted = (samples["views"] > 0) & (measured_m == 0) & ~explained
        self._inferred.add(frame.key, select(samples, wanted), hosts, self._poses)

    def _update_in_view(self, frame: DepthFrame, samples: np.ndarray) -> tuple[np.ndarray, list[int]]:
        """Returns the pixels that the map explains, and the patches that agree with the frame."""
        layer, lens = self._measured, lens_of(frame.view)
        patches = layer.in_view(frame.key.keyframe, frame.view, self._poses)
        polls = [poll(layer.surfels[patch], pose, lens, samples, self._gate) for patch, pose in patches]
        brighten(samples, exposure_gain(polls))
        claims, explained = np.zeros((*samples.shape, 3), np.float32), np.zeros(samples.shape, bool)
        for (patch, pose), result in zip(patches, polls, strict=True):
            if result.hidden and pose[2, 2] < _OTHER_SIDE:
                continue
            surfels, displaced = layer.surfels[patch], result.displaced(samples.size)
            kept, judged = associate(surfels, pose, lens, samples, self._gate, displaced, claims, explained)
            if judged or kept < len(surfels):
                layer.put(patch, surfels[:kept])
        agreeing = [patch for (patch, _), result in zip(patches, polls, strict=True) if result.agrees]
        return explained, [patch for patch in agreeing if patch in layer.surfels]

    def _judge_guesses(
        self, frame: DepthFrame, measured_m: np.ndarray, samples: np.ndarray
    ) -> tuple[np.ndarray, list[int]]:
        """Returns the pixels that keep a guess, and the patches that hold those."""
        canvas, hosts = Canvas(frame.view), []
        claims = np.zeros((*samples.shape, 3), np.float32)
        for patch, pose in self._inferred.in_view(frame.key.keyframe, frame.view, self._poses):
            guesses = self._inferred.surfels[patch]
            verdicts = judge_guesses(guesses, pose, lens_of(frame.view), measured_m, samples, claims)
            if verdicts.any():
                self._inferred.put(patch, select(guesses, verdicts != DROPPED))
            if (kept := verdicts == KEPT).any():
                canvas.draw(guesses, pose, kept)
                hosts.append(patch)
        return canvas.index >= 0, hosts

    def _keys(self) -> dict[int, Key]:
        return self._measured.keys | self._inferred.keys

    def _submap(self, key: Key) -> Submap:
        layers = self._measured.surfels, self._inferred.surfels
        return Submap(key, join(layer[key.keyframe] for layer in layers if key.keyframe in layer))


def _spread(count: int, share: float) -> np.ndarray:
    """Evenly spaced rows, that share of `count`."""
    return (np.arange(int(count * share)) / share).astype(np.intp)
