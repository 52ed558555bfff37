"""The depth node: keyframes in, depth frames out."""

import sys
from typing import Any

from cairn_msgs import msg
from cairn_msgs.srv import GetKeyframes, RepeatDepth

from cairn_core.records import DepthFrame
from cairn_core.ros import qos
from cairn_core.ros.catch_up import Asker, Backlog
from cairn_core.ros.convert import depth_frame_to_msg, keyframe_from_msg
from cairn_core.ros.running import run
from cairn_core.ros.stage import FollowerNode
from cairn_core.scan import Scan
from cairn_depth.depth import Depth
from cairn_depth.settings import DepthSettings
from cairn_depth.warm_up import warm_up


class DepthNode(FollowerNode[DepthSettings]):
    def __init__(self) -> None:
        super().__init__("depth", DepthSettings, warm_up)
        self.backlog = Backlog()

    def start(self) -> None:
        super().start()
        self.frames = self.create_publisher(msg.DepthFrame, "depth_frame", qos.KEYFRAMES)
        self.tracking = Asker(self, GetKeyframes, "get_keyframes", self.on_answer)
        self.create_service(RepeatDepth, "repeat_depth", self.repeat)
        self.create_subscription(msg.Keyframe, "keyframe", self.on_keyframe, qos.KEYFRAMES)
        self.create_timer(0.5, self.catch_up)

    def begin_scan(self) -> None:
        self.depth, self.sent = Depth(self.settings), 0

    def follow_poses(self) -> None:
        self.depth.set_poses(self.poses)
        self.measure()

    def on_keyframe(self, message: msg.Keyframe) -> None:
        self.backlog.add(message)
        self.measure()

    def measure(self) -> None:
        while not self.stopping and (message := self.backlog.take(self.poses)):
            self.send(self.depth.add(keyframe_from_msg(message)))
        if self.poses.closed and self.sent < self.backlog.next == len(self.poses):
            self.send(self.depth.flush())
            self.note_cpu()

    def send(self, frames: list[DepthFrame]) -> None:
        for frame in frames:
            self.frames.publish(depth_frame_to_msg(frame))
            self.sent = frame.key.keyframe + 1
        for keyframe, packed in self.depth.take_surveys():
            if self.writer:
                self.writer.write(Scan.put_depth, "survey", keyframe, packed)

    def catch_up(self) -> None:
        if (first := self.backlog.missing) is not None:
            self.tracking.ask(scan=self.backlog.scan, first=first)

    def on_answer(self, answer: GetKeyframes.Response) -> None:
        keyframes = [message for message in answer.keyframes if message.key.scan == self.backlog.scan]
        for message in keyframes:
            self.on_keyframe(message)
        if keyframes:
            self.catch_up()

    def repeat(self, request: RepeatDepth.Request, reply: RepeatDepth.Response) -> Any:
        if request.scan == self.poses.scan and 0 <= request.first < self.sent:
            self.depth, self.sent = Depth(self.settings), request.first
            self.backlog.rewind(request.first)
            self.depth.set_poses(self.poses)
            self.catch_up()
        return reply

    def status(self) -> tuple[str, dict[str, Any]]:
        trouble = "" if self.backlog.missing is None else "Catching up with tracking."
        return trouble, {"depth_frames": self.sent, "keyframes": len(self.poses)}


def main() -> int:
    return run(DepthNode)


if __name__ == "__main__":
    sys.exit(main())
