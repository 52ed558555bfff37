"""The depth node: keyframes in, depth frames out."""

import sys
import time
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
from cairn_core.strain import Thermometer, give_way
from cairn_depth.depth import Depth, thrift_for
from cairn_depth.lull import Lull
from cairn_depth.prior.ros import Guesser
from cairn_depth.settings import DepthSettings
from cairn_depth.warm_up import warm_up

_TICK_S = 0.25


class DepthNode(FollowerNode[DepthSettings]):
    def __init__(self) -> None:
        super().__init__("depth", DepthSettings, warm_up)
        self.backlog, self.lull = Backlog(), Lull()
        self.guesser, self.thermometer = Guesser(self, self.publish), Thermometer()

    def start(self) -> None:
        give_way(self.stage)
        super().start()
        self.advertise()
        self.tracking = Asker(self, GetKeyframes, "get_keyframes", self.on_answer)
        self.create_service(RepeatDepth, "repeat_depth", self.repeat)
        self.create_subscription(msg.Keyframe, "keyframe", self.on_keyframe, qos.KEYFRAMES)
        self.create_timer(_TICK_S, self.tick)

    def begin_scan(self) -> None:
        self.depth, self.sent = Depth(self.settings), 0
        self.guesser.begin_scan()
        self.backlog.expect(self.poses, self.again)
        if self.again:  # a latecomer must not get the frames of keyframes that were never stored
            self.destroy_publisher(self.frames)
            self.advertise()

    def advertise(self) -> None:
        self.frames = self.create_publisher(msg.DepthFrame, "depth_frame", qos.KEYFRAMES)

    def restore(self, scan: Scan) -> None:
        if measured := min(scan.measured_count(), len(self.poses)):
            self.sent = measured
            self.backlog.rewind(measured)

    def leave_scan(self) -> None:
        self.guesser.note()
        super().leave_scan()

    def tick(self) -> None:
        self.pace()
        self.catch_up()
        if self.backlog.missing is None:
            if self.lull.has_come(time.monotonic()):
                self.send(self.depth.flush())
            self.guesser.tick(self.sent, strained=self.depth.thrift > 1)

    def pace(self) -> None:
        lag = len(self.poses) - self.backlog.next
        self.depth.thrift = 1.0 if self.poses.closed else thrift_for(lag, self.thermometer.is_hot())

    def follow_poses(self) -> None:
        self.depth.set_poses(self.poses)
        self.measure()

    def on_keyframe(self, message: msg.Keyframe) -> None:
        self.backlog.add(message)
        self.measure()

    def measure(self) -> None:
        while not self.stopping and (message := self.backlog.take(self.poses)):
            keyframe = keyframe_from_msg(message)
            self.guesser.prior.add(keyframe, self.poses)
            self.pace()
            self.send(self.depth.add(keyframe))
            self.lull.note_keyframe(time.monotonic())
        if self.poses.closed and self.sent < self.backlog.next == len(self.poses):
            self.send(self.depth.flush())
            self.note_cpu()

    def publish(self, frame: DepthFrame) -> None:
        self.frames.publish(depth_frame_to_msg(frame))

    def send(self, frames: list[DepthFrame]) -> None:
        for frame in frames:
            self.publish(frame)
            self.sent = frame.key.keyframe + 1
            self.guesser.prior.follow_stereo(frame)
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
        if self.depth.thrift > 1:
            cause = "hot" if self.thermometer.is_hot() else "overloaded"
            trouble = (
                trouble or f"The board is {cause}, so the live map is thinner. Finishing makes up for it."
            )
        figures = {"depth_frames": self.sent, "keyframes": len(self.poses)}
        network = "ready" if self.guesser.network else self.guesser.lack or "none"
        return trouble, figures | {
            "network": network,
            "network_passes": self.guesser.prior.progress()["passes"],
        }


def main() -> int:
    return run(DepthNode)


if __name__ == "__main__":
    sys.exit(main())
