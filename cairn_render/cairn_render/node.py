"""The render node: map updates in; the map as the newest keyframe's camera sees it out."""

import sys
import time
from typing import Any

from cairn_msgs import msg
from cairn_msgs.srv import GetSubmaps
from sensor_msgs.msg import CompressedImage, Image

from cairn_core.decoding import stamp_ns
from cairn_core.ros import parameters, qos
from cairn_core.ros.catch_up import Asker
from cairn_core.ros.convert import map_update_from_msg, pinhole_from_msg
from cairn_core.ros.running import run
from cairn_core.ros.stage import FollowerNode
from cairn_core.ros.standard import header, image_to_msg, jpeg_to_msg
from cairn_render.settings import RenderSettings
from cairn_render.viewer import Viewer
from cairn_render.warm_up import warm_up

_REPEAT_S = 1.0  # an unchanged view is sent again, for whoever has just begun to watch


class RenderNode(FollowerNode[RenderSettings]):
    def __init__(self) -> None:
        super().__init__("render", RenderSettings, warm_up)
        self.camera_frame = parameters.frame(self, "camera")
        self.keyframe: msg.Keyframe | None = None
        self.announced = (0, 0)  # the scan and the revision of the newest update heard of
        self.views, self.drawn_s = 0, 0.0

    def start(self) -> None:
        super().start()
        self.outputs = (
            (self.create_publisher(Image, "view", qos.PICTURE), image_to_msg),
            (self.create_publisher(CompressedImage, "view/compressed", qos.PICTURE), jpeg_to_msg),
        )
        self.fusion = Asker(self, GetSubmaps, "get_submaps", self.on_answer)
        self.create_subscription(msg.Keyframe, "keyframe", self.on_keyframe, qos.LATEST)
        self.create_subscription(msg.MapUpdate, "map_update", self.on_update, qos.MAP_UPDATES)
        self.create_timer(1 / self.settings.rate_hz, self.tick)

    def begin_scan(self) -> None:
        self.viewer = Viewer(self.settings)
        self.revision, self.changed = 0, False

    def follow_poses(self) -> None:
        self.viewer.set_poses(self.poses)
        self.changed = True

    def on_keyframe(self, message: msg.Keyframe) -> None:
        self.keyframe, self.changed = message, True

    def on_update(self, message: msg.MapUpdate) -> None:
        self.announced = (message.newest.scan, message.revision)
        if self.announced == (self.poses.scan, self.revision + 1):
            self.viewer.apply(map_update_from_msg(message))
            self.revision, self.changed = message.revision, True

    def on_answer(self, answer: GetSubmaps.Response) -> None:
        whole = map_update_from_msg(answer.map)
        if whole.newest.scan == self.poses.scan and whole.revision > self.revision:
            self.viewer.replace(whole.changed)
            self.revision, self.changed = whole.revision, True

    def tick(self) -> None:
        if self.behind():
            self.fusion.ask()
        watched = [output for output in self.outputs if output[0].get_subscription_count()]
        due = self.changed or time.monotonic() > self.drawn_s + _REPEAT_S
        if watched and due and self.revision and (keyframe := self.keyframe):
            key = keyframe.key
            if key.scan == self.poses.scan and key.keyframe < len(self.poses):
                self.draw(keyframe, watched)

    def draw(self, keyframe: msg.Keyframe, outputs: list) -> None:
        lens, width = pinhole_from_msg(keyframe.pinhole), self.settings.width_px
        view = lens.resized(width, round(lens.height * width / lens.width))
        row = keyframe.key.keyframe  # its segment is in the table too: a join changes it
        rgb = self.viewer.draw(int(self.poses.segments[row]), self.poses.map_from_camera[row], view)
        for publisher, to_msg in outputs:
            publisher.publish(to_msg(header(stamp_ns(keyframe.stamp), self.camera_frame), rgb))
        self.views, self.drawn_s, self.changed = self.views + 1, time.monotonic(), False

    def behind(self) -> bool:
        return self.announced[0] == self.poses.scan and self.announced[1] > self.revision

    def status(self) -> tuple[str, dict[str, Any]]:
        return "Catching up with fusion." * self.behind(), {"revision": self.revision, "views": self.views}


def main() -> int:
    return run(RenderNode)


if __name__ == "__main__":
    sys.exit(main())
