"""The page node. Until someone looks, it listens to /diagnostics alone. It never ends a flight."""

import sys
import time
from concurrent.futures import Future
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from nav_msgs.msg import Odometry
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import String, UInt8MultiArray
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from cairn_bringup.page import HOST, PORT
from cairn_bringup.page.flight import ACTIONS, Flight
from cairn_bringup.page.listening import open_door
from cairn_bringup.page.server import Server
from cairn_core.decoding import stamp_ns
from cairn_core.errors import CairnError, InputError
from cairn_core.geometry import pose_from_row, transform_points
from cairn_core.ros import parameters, qos
from cairn_core.ros.running import CairnNode, run

_TEND_S = 0.25
_RETRY_S = 5.0  # at boot, the hotspot's address may not be there yet
_PLACE_S = 0.2
# Best effort, so that tracking never repeats a sample for the page or waits for it.
_GLIMPSES = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)


class PageNode(CairnNode):
    def __init__(self) -> None:
        super().__init__("page")
        self.host = str(parameters.declare(self, "host", HOST, "Beyond loopback, the page needs a token."))
        self.port = str(parameters.declare(self, "port", PORT, "If it is taken, the next free one is used."))
        self.map_frame = parameters.frame(self, "map")
        self.flight = flight = Flight()
        self.server: Server | None = None
        self.trouble, self.tried_s, self.serving_port = "", -_RETRY_S, 0
        self.links: dict[str, Any] = {}  # the transforms from `map`, by their child
        self.placed_s = 0.0
        self.buttons = {action: self.create_client(Trigger, action) for action in ACTIONS}
        self.create_subscription(DiagnosticArray, "/diagnostics", self.on_diagnostics, qos.STREAM)
        self.topics = {
            "walls": [
                (String, "coverage/walls", lambda message: flight.show_walls(message.data), qos.LATEST),
                (Odometry, "odometry", self.on_odometry, _GLIMPSES),
                (TFMessage, "/tf", self.on_tf, _GLIMPSES),
            ],
            "sketch": [(UInt8MultiArray, "cloud/sketch", self.on_sketch, qos.LATEST)],
            "view": [(CompressedImage, "view/compressed", self.on_view, qos.PICTURE)],
        }
        self.listening: dict[str, list] = {}

    def work(self) -> None:
        while not self.stopping:
            if not self.server and time.monotonic() > self.tried_s + _RETRY_S:
                self.serve()
            self.follow_viewers()
            while not self.flight.presses.empty():
                self.press(*self.flight.presses.get())
            self.spin(_TEND_S)

    def serve(self) -> None:
        self.tried_s = time.monotonic()
        try:
            if not self.port.isdecimal():
                raise InputError(f"The page's port cannot be {self.port!r}. Give a number, like {PORT}.")
            door = open_door(self.host, int(self.port))
        except CairnError as error:
            self.trouble = f"{error} The flight goes on without the page."
            self.warn_once(self.trouble)
            return
        self.server, self.trouble = Server(door, self.flight.routes()), ""
        self.serving_port = door.port
        if door.token:
            print(door.invitation(), flush=True)  # not logged: /rosout would carry the token into bags
        else:
            self.get_logger().info(door.invitation())

    def follow_viewers(self) -> None:
        for what, topics in self.topics.items():
            if not self.flight.wants(what):
                for subscription in self.listening.pop(what, []):
                    self.destroy_subscription(subscription)
            elif what not in self.listening:
                self.listening[what] = [self.create_subscription(*topic) for topic in topics]

    def press(self, action: str, answer: Future[tuple[bool, str]]) -> None:
        if not answer.set_running_or_notify_cancel():
            return
        if self.buttons[action].service_is_ready():
            call = self.buttons[action].call_async(Trigger.Request())
            call.add_done_callback(
                lambda _: answer.set_result((call.result().success, call.result().message))
            )
        else:
            answer.set_result((False, "The node that does that is not running, so nothing was done."))

    def on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            namespace, _, node = status.name.rpartition("/")
            if namespace == self.get_namespace():
                trouble = "" if status.level == DiagnosticStatus.OK else status.message
                self.flight.hear(node, trouble, {value.key: value.value for value in status.values})

    def on_sketch(self, message: UInt8MultiArray) -> None:
        self.flight.show_sketch(message.data.tobytes())

    def on_view(self, message: CompressedImage) -> None:
        self.flight.show_view(message.data.tobytes(), stamp_ns(message.header.stamp))

    def on_tf(self, message: TFMessage) -> None:
        for link in message.transforms:
            if link.header.frame_id == self.map_frame:
                self.links[link.child_frame_id] = link.transform

    def on_odometry(self, message: Odometry) -> None:
        if time.monotonic() < self.placed_s + _PLACE_S:
            return
        frame, here = message.header.frame_id, message.pose.pose.position
        place_m = np.array([here.x, here.y, here.z])
        if frame != self.map_frame:
            if not (link := self.links.get(frame)):
                return
            shift, turn = link.translation, link.rotation
            row = np.array([shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w])
            place_m = transform_points(pose_from_row(row), place_m)
        self.flight.move(place_m.tolist())
        self.placed_s = time.monotonic()

    def commit(self) -> None:
        if self.server:
            self.server.close()

    def status(self) -> tuple[str, dict[str, Any]]:
        return self.trouble, {"port": self.serving_port}


def main() -> int:
    return run(PageNode)


if __name__ == "__main__":
    sys.exit(main())
