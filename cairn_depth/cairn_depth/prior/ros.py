"""The prior in live flight: the depth node's network, and what it asks of fusion."""

import math
import threading
import time
from collections.abc import Callable
from typing import Any

from cairn_msgs.srv import GetModelView
from sensor_msgs.msg import Image

from cairn_core.records import DepthFrame
from cairn_core.ros import parameters, qos
from cairn_core.ros.catch_up import Asker
from cairn_core.ros.convert import key_to_msg, model_view_from_msg
from cairn_core.ros.stage import FollowerNode
from cairn_core.ros.standard import header, image_to_msg
from cairn_core.ros.worker import Worker
from cairn_core.scan import Scan
from cairn_depth.network.files import is_repository
from cairn_depth.network.opening import NoWeightsError, open_network
from cairn_depth.network.prediction import Predictor
from cairn_depth.prior.guess import Guess, drawn, pack
from cairn_depth.prior.prior import Prior
from cairn_depth.settings import DepthSettings

_FIRST_RETRY_S = 5.0  # for weights that were not to be had; each wait is twice the last
_FETCHING = "The depth network has not arrived yet, so Cairn maps by measured depth alone."


class Guesser:
    """The node's network. It is fetched and run on other threads, and nothing ever waits for those."""

    def __init__(self, node: FollowerNode[DepthSettings], publish: Callable[[DepthFrame], None]):
        self.node, self.publish, self.worker = node, publish, Worker(node, self.accept)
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

    def tick(self, sent: int, strained: bool) -> None:
        """Stereo has `sent` so many frames. While it is `strained`, no pass begins."""
        self.worker.collect()
        if self.worker.failure:
            self.network, self.lack = None, f"The depth network failed with {self.worker.failure}."
        if self.network and not self.worker.busy and not strained:
            self.begin_pass(self.network)
        idle = not self.network or (self.prior.settled and not self.worker.busy)
        wanted, settled = this_tick = self.prior.wanted_view(), sent if idle else None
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
                self.publish(frame)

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
