"""The depth node: keyframes in, depth frames out."""

import math
import sys
import threading
import time
from typing import Any

from cairn_msgs import msg
from cairn_msgs.srv import GetKeyframes, GetModelView, RepeatDepth
from sensor_msgs.msg import Image

from cairn_core.records import DepthFrame
from cairn_core.ros import parameters, qos
from cairn_core.ros.catch_up import Asker, Backlog
from cairn_core.ros.convert import depth_frame_to_msg, key_to_msg, keyframe_from_msg, model_view_from_msg
from cairn_core.ros.running import run
from cairn_core.ros.stage import FollowerNode
from cairn_core.ros.standard import header, image_to_msg
from cairn_core.ros.worker import Worker
from cairn_core.scan import Scan
from cairn_core.strain import Thermometer, give_way
from cairn_depth.depth import Depth, thrift_for
from cairn_depth.lull import Lull
from cairn_depth.network.files import is_repository
from cairn_depth.network.opening import NoWeightsError, open_network
from cairn_depth.network.prediction import Predictor
from cairn_depth.prior.guess import Guess, drawn, pack
from cairn_depth.prior.prior import Prior
from cairn_depth.settings import DepthSettings
from cairn_depth.warm_up import warm_up

_TICK_S = 0.25
_FIRST_RETRY_S = 5.0  # for weights that were not to be had; each wait is twice the last
_FETCHING = "The depth network has not arrived yet, so Cairn maps by measured depth alone."


class DepthNode(FollowerNode[DepthSettings]):
    def __init__(self) -> None:
        super().__init__("depth", DepthSettings, warm_up)
        self.backlog, self.lull = Backlog(), Lull()
        self.guesser, self.thermometer = Guesser(self), Thermometer()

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
            self.guesser.tick()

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

    def send(self, frames: list[DepthFrame]) -> None:
        for frame in frames:
            self.frames.publish(depth_frame_to_msg(frame))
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


class Guesser:
    """The node's network. It is fetched and run on other threads, and nothing ever waits for those."""

    def __init__(self, node: DepthNode):
        self.node, self.worker = node, Worker(node, self.accept)
        self.network: Predictor | None = None
        self.lack = ""  # why there is none
        self.fusion = Asker(node, GetModelView, "get_model_view", self.on_model_view)
        self.shown = node.create_publisher(Image, "provisional_depth", qos.PICTURE)
        self.camera_frame = parameters.frame(node, "camera")
        if is_repository(model := node.settings.model):
            self.lack = _FETCHING
            threading.Thread(target=self.fetch, args=[model], daemon=True).start()
        elif model != "none":
            self.network = open_network(model)

    def fetch(self, model: str) -> None:
        wait_s = _FIRST_RETRY_S
        while not self.network:
            try:
                with self.node.charging("network"):
                    self.network, self.lack = open_network(model, math.inf), ""
            except NoWeightsError as error:
                self.lack = str(error) if self.lack == _FETCHING else self.lack
                time.sleep(wait_s)
                wait_s *= 2

    def begin_scan(self) -> None:
        self.prior = Prior(self.node.settings)
        self.noted: dict = {}
        self.last_tick: tuple[Any, int | None] = None, None
        self.settled: int | None = None
        self.worker.disown()

    def tick(self) -> None:
        self.worker.collect()
        if self.worker.failure:
            self.network, self.lack = None, f"The depth network failed with {self.worker.failure}."
        if self.network and not self.worker.busy and self.node.depth.thrift == 1:
            self.begin_pass(self.network)
        idle = not self.network or (self.prior.settled and not self.worker.busy)
        wanted, settled = this_tick = self.prior.wanted_view(), self.node.sent if idle else None
        # Both wait a tick, for fusion to take the frames that were sent before.
        if wanted and wanted == self.last_tick[0]:
            self.fusion.ask(key=key_to_msg(wanted[0]))
        self.settled = settled if settled == self.last_tick[1] and self.node.poses.closed else None
        self.last_tick = this_tick
        self.note()

    def begin_pass(self, network: Predictor) -> None:
        if job := self.prior.take_job(network, time.monotonic(), self.node.poses.closed):
            self.worker.begin(self.node.charging("network")(job))

    def accept(self, guess: Guess | None) -> None:
        self.prior.accept(guess, time.monotonic())
        if guess and self.node.writer:
            self.node.writer.write(
                Scan.put_depth, "prediction", guess.keyframe.key.keyframe, pack(guess.prediction)
            )
        if guess and self.shown.get_subscription_count():
            self.shown.publish(image_to_msg(header(guess.keyframe.stamp_ns, self.camera_frame), drawn(guess)))

    def on_model_view(self, answer: GetModelView.Response) -> None:
        with self.node.charging("network"):
            if answer.ready and (frame := self.prior.learn(model_view_from_msg(answer.model))):
                self.node.frames.publish(depth_frame_to_msg(frame))

    def note(self) -> None:
        """`settled` tells replay for how many keyframes all is done."""
        if not self.node.writer:  # until there is a scan, only /diagnostics tells of a lack
            return
        progress: dict = self.prior.progress() | {"settled": self.settled}
        progress["warnings"] += [self.lack] * bool(self.lack)
        if progress != self.noted:
            for warning in set(progress["warnings"]) - {_FETCHING}:
                self.node.warn_once(warning)
            self.node.note_cpu()
            self.node.writer.write(Scan.set_note, "network", progress)
            self.noted = progress


def main() -> int:
    return run(DepthNode)


if __name__ == "__main__":
    sys.exit(main())
