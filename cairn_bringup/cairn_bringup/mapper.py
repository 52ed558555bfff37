"""What the depth and fusion nodes do live, in one process and in recording time."""

from collections.abc import Sequence

from cairn_bringup.config import Config
from cairn_bringup.meter import Meter
from cairn_core.records import DepthFrame, Key, Keyframe, KeyframePoses, ModelView
from cairn_core.scan import Scan
from cairn_depth.depth import Depth
from cairn_depth.lull import Lull
from cairn_depth.network.prediction import Predictor
from cairn_depth.prior.guess import pack
from cairn_depth.prior.prior import Prior
from cairn_fusion.fusion import Fusion

# An interrupted run has a landed map too. Storing rewrites much of it, so that comes ever more seldom.
_FIRST_STORE_KEYFRAMES = 25


class Mapper:
    def __init__(self, scan: Scan, config: Config, meter: Meter, network: Predictor | None):
        self._scan, self._meter, self._network = scan, meter, network
        self._depth, self._prior = Depth(config.depth), Prior(config.depth)
        self._fusion, self._store_at = Fusion(config.fusion), _FIRST_STORE_KEYFRAMES
        self._lull, self._closed = Lull(), False
        self._passes_before = scan.note("network", {}).get("passes", 0)

    def restore(self, poses: KeyframePoses) -> None:
        """Go on from the stored map, and fuse the keyframes that it lacks, as after `cairn track`."""
        scan, fused = self._scan, self._scan.note("fusion", {"newest": -1, "samples": 0})
        self._fusion.restore(poses, scan.submaps("landed"), fused["newest"], fused["samples"])
        self._fusion.take_changes()  # all of which is stored already
        self._depth.set_poses(poses)
        for index in range(fused["newest"] + 1, len(poses)):
            self._fuse(self._depth.add(scan.keyframe(index)))
        self._fuse(self._depth.flush())

    def add(self, keyframes: Sequence[Keyframe], poses: KeyframePoses, now_s: float) -> list[DepthFrame]:
        """Returns the measured frames, as `wait` does."""
        self._depth.set_poses(poses)
        frames, self._closed = [], poses.closed
        for keyframe in keyframes:
            self._lull.note_keyframe(now_s)
            self._prior.add(keyframe, poses)
            frames += self._depth.add(keyframe)
        frames += self._depth.flush() if poses.closed else []
        self._meter.charge("depth")
        self._fusion.set_poses(poses)
        return self._fuse(frames)

    def wait(self, now_s: float) -> list[DepthFrame]:
        """Time has passed. Passes take none, so the network's nominal period alone paces it."""
        frames = self._fuse(self._depth.flush()) if self._lull.has_come(now_s) else []
        if self._network:
            self._predict(self._network, now_s)
            self._infer()
        return frames

    def model_views(self, keys: Sequence[Key]) -> list[ModelView]:
        views = [self._fusion.model_view(key) for key in keys]
        self._meter.charge("fusion")
        return views

    def _fuse(self, frames: list[DepthFrame]) -> list[DepthFrame]:
        for keyframe, packed in self._depth.take_surveys():
            self._scan.put_depth("survey", keyframe, packed)
        self._meter.charge("depth")
        for frame in frames:
            self._prior.follow_stereo(frame)
            self._fusion.integrate(frame)
        if frames and frames[-1].key.keyframe >= self._store_at:
            self._store_at = 2 * frames[-1].key.keyframe
            self.store()
        self._meter.charge("fusion")
        return frames

    def _predict(self, network: Predictor, now_s: float) -> None:
        if job := self._prior.take_job(network, now_s, self._closed):
            self._prior.accept(guess := job(), now_s)
            if guess:
                self._scan.put_depth("prediction", guess.keyframe.key.keyframe, pack(guess.prediction))
            self._meter.charge("network")

    def _infer(self) -> None:
        while wanted := self._prior.wanted_view():
            model = self._fusion.model_view(*wanted)
            self._meter.charge("fusion")
            frame = self._prior.learn(model)
            self._meter.charge("network")
            if frame:
                self._fusion.integrate(frame)
                self._meter.charge("fusion")

    def store(self) -> None:
        self._scan.update_map(self._fusion.take_update())
        if self._network:
            progress = self._prior.progress()
            self._scan.set_note("network", progress | {"passes": self._passes_before + progress["passes"]})
        self._meter.charge("fusion")
