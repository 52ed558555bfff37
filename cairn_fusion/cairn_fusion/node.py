"""The fusion node: depth frames in; the map out, to its topics and to scan.db."""

import sys
import time
from contextlib import suppress
from typing import Any

from cairn_msgs import msg
from cairn_msgs.srv import GetModelView, GetSubmaps, RepeatDepth

from cairn_core.decoding import stamp_ns
from cairn_core.errors import CairnError, InputError
from cairn_core.ply import write_surfels
from cairn_core.records import SURFEL, SURFELS_AT_ONCE
from cairn_core.ros import qos
from cairn_core.ros.catch_up import Asker, Backlog
from cairn_core.ros.convert import depth_frame_from_msg, key_from_msg, map_update_to_msg, model_view_to_msg
from cairn_core.ros.running import run
from cairn_core.ros.stage import FollowerNode
from cairn_core.scan import Scan
from cairn_core.scan_folders import find_scan
from cairn_core.surfels import gather
from cairn_fusion.fusion import Fusion
from cairn_fusion.outbox import Outbox
from cairn_fusion.ros import Displays
from cairn_fusion.settings import FusionSettings
from cairn_fusion.stored import stored_map
from cairn_fusion.warm_up import warm_up

_PUBLISH_S = 1.0
_MERGE_S = 0.25
_SAVE_S = 2.0  # for the scan to take the map
# The submaps in view change with every frame, so storing often only wears the card and holds up keyframes.
_STORE_S = 6.0, 30.0
_STORED_BYTES_S = 1e6


class FusionNode(FollowerNode[FusionSettings]):
    def __init__(self) -> None:
        super().__init__("fusion", FusionSettings, warm_up)
        self.backlog = Backlog()
        self.missed: int | None = None

    def start(self) -> None:
        self.displays = Displays(self)
        super().start()
        self.updates = self.create_publisher(msg.MapUpdate, "map_update", qos.MAP_UPDATES)
        self.model_views = self.create_publisher(msg.ModelView, "model_view", qos.PICTURE)
        self.depth = Asker(self, RepeatDepth, "repeat_depth", lambda _: None)
        self.create_service(GetSubmaps, "get_submaps", self.get_submaps)
        self.create_service(GetModelView, "get_model_view", self.get_model_view)
        self.offer("save", self.save)
        self.create_subscription(msg.DepthFrame, "depth_frame", self.on_depth_frame, qos.KEYFRAMES)
        self.create_timer(_PUBLISH_S, self.tick)
        self.create_timer(_MERGE_S, self.merge)

    def begin_scan(self) -> None:
        self.fusion, self.stamp_ns = Fusion(self.settings), 0
        self.fusion.set_poses(self.poses)
        # A revision from the clock lies beyond all earlier ones, so followers see a gap and ask for the map.
        self.outbox = Outbox(self.fusion.update, time.monotonic_ns() // 1_000_000)
        self.unstored: dict[int, int] | None = None  # the sizes of the submaps that the scan lacks
        self.stored_s = time.monotonic()
        self.displays.thumbnails.clear()
        self.backlog.expect(self.poses, self.again)
        self.restarted_at = len(self.poses) if self.again else None

    def restore(self, scan: Scan) -> None:
        if not (found := stored_map(scan, self.poses)):
            return
        edition, stored = found
        self.fusion.restore(self.poses, stored.changed, stored.newest.keyframe, stored.samples)
        self.backlog.rewind(stored.newest.keyframe + 1)
        self.outbox.note(sizes := self.fusion.take_changes())
        if edition != "landed":  # it takes the place of what was flown
            self.unstored = dict.fromkeys(range(len(self.poses)), 0) | sizes
        self.displays.stored_lens = scan.rig().camera.pinhole

    def follow_poses(self) -> None:
        self.fusion.set_poses(self.poses)
        self.displays.stale = True
        if self.poses.closed:  # no later frame would show that the last ones were lost
            self.backlog.expect(self.poses, afresh=False)
        self.fuse()

    def on_depth_frame(self, message: msg.DepthFrame) -> None:
        if len(self.poses) == self.restarted_at and message.key.keyframe >= len(self.poses):
            return  # of a keyframe that tracking published before it was killed, and never stored
        if message.inferred:
            self.fusion.integrate(depth_frame_from_msg(message))
            self.stamp_ns, self.displays.stale = max(self.stamp_ns, stamp_ns(message.stamp)), True
        else:
            self.backlog.add(message)
        self.fuse()

    def fuse(self) -> None:
        while not self.stopping and (message := self.backlog.take(self.poses)):
            frame = depth_frame_from_msg(message)
            self.fusion.integrate(frame)
            self.displays.glance_at(frame)
            self.stamp_ns, self.displays.stale = max(self.stamp_ns, frame.stamp_ns), True
            if frame.depth_m.size and self.model_views.get_subscription_count():
                self.model_views.publish(model_view_to_msg(self.fusion.model_view(frame.key, frame.view)))
        if self.poses.closed and self.backlog.next == len(self.poses):
            self.send_update()
            self.displays.send(self.fusion, self.poses, self.stamp_ns, unwatched=True)
            self.note_cpu()
            self.store()

    def tick(self) -> None:
        self.displays.hide(self.scan_is_left(), self.poses, self.stamp_ns)
        self.send_update()
        if self.store_is_due():
            self.store()
        # Only a gap that has stood still for a tick: otherwise depth is already filling it.
        if self.missed is not None and self.missed == self.backlog.missing:
            self.depth.ask(scan=self.backlog.scan, first=self.missed)
        self.missed = self.backlog.missing

    def scan_is_left(self) -> bool:
        """After `new_scan`, no message names the next until it has a keyframe. The old one's note tells."""
        if self.poses.closed:
            with suppress(InputError), Scan(find_scan(self.out, self.poses.scan)) as scan:
                return scan.note("launch", {}).get("standing") == "left"
        return False

    def merge(self) -> None:
        self.displays.stale |= self.fusion.merge()
        self.displays.send(self.fusion, self.poses, self.stamp_ns)

    def collect(self) -> None:
        if self.fusion.changed:
            self.outbox.note(sizes := self.fusion.take_changes())
            self.unstored = (self.unstored or {}) | sizes

    def send_update(self, most_surfels: int = SURFELS_AT_ONCE) -> None:
        self.collect()
        if update := self.outbox.take(most_surfels):
            self.updates.publish(map_update_to_msg(update))

    def store_is_due(self) -> bool:
        size = SURFEL.itemsize * sum((self.unstored or {}).values())
        soonest_s, latest_s = _STORE_S
        return time.monotonic() > self.stored_s + min(max(size / _STORED_BYTES_S, soonest_s), latest_s)

    def store(self) -> None:
        self.collect()
        if self.writer and self.unstored is not None:
            self.writer.write(Scan.update_map, self.fusion.update(self.unstored))
            self.unstored, self.stored_s = None, time.monotonic()

    def leave_scan(self) -> None:
        if self.writer:
            self.store()
        super().leave_scan()

    def get_submaps(self, request: GetSubmaps.Request, reply: GetSubmaps.Response) -> Any:
        if not request.most_surfels:
            self.send_update(most_surfels=0)
        if self.outbox.begun:
            update = self.outbox.since(request.since, request.most_surfels)
            reply.map, reply.afresh = map_update_to_msg(update), not self.outbox.knows(request.since)
        return reply

    def get_model_view(self, request: GetModelView.Request, reply: GetModelView.Response) -> Any:
        key = key_from_msg(request.key)
        if key.scan == self.poses.scan and 0 <= key.keyframe < len(self.poses):
            reply.ready, reply.model = True, model_view_to_msg(self.fusion.model_view(key))
        return reply

    def save(self) -> str:
        self.store()
        if not (self.writer and self.outbox.begun) or self.scan_is_left():
            raise CairnError("There is no map to save yet. /diagnostics tells what tracking is waiting for.")
        self.writer.flush(_SAVE_S)
        path = self.writer.folder / "saved.ply"
        surfels = gather(self.fusion.submaps(), self.poses, self.poses.main_segment())
        write_surfels(path, surfels)
        return f"Saved {len(surfels)} surfels to {path}."

    def status(self) -> tuple[str, dict[str, Any]]:
        trouble = "" if self.backlog.missing is None else "Catching up with depth."
        return trouble, {"depth_frames": self.backlog.next, "samples": self.fusion.samples}


def main() -> int:
    return run(FusionNode)


if __name__ == "__main__":
    sys.exit(main())
