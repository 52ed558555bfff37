"""The air node: answers the laptop's wishes from the stored scan, so tracking never meets the network."""

import dataclasses
import secrets
import sqlite3
import sys
import time
from functools import partial
from typing import Any

import numpy as np
from cairn_msgs import msg
from cairn_msgs.srv import GetModelView, GetSight
from rclpy.serialization import serialize_message
from std_srvs.srv import Trigger

from cairn_bringup.link import wire
from cairn_bringup.link.ros import COMMANDS, POLL_S, RELAYED, Link, pass_on, run_end
from cairn_bringup.link.sender import Sender
from cairn_core.errors import InputError
from cairn_core.records import DepthFrame, ModelView
from cairn_core.ros import parameters, qos
from cairn_core.ros.catch_up import Asker
from cairn_core.ros.convert import depth_frame_to_msg, key_from_msg, model_view_to_msg, sight_from_msg
from cairn_core.ros.inlet import Inlet
from cairn_core.ros.running import CairnNode
from cairn_core.scan_notes import camera_note
from cairn_core.settings import setting

_ROUND_S = 0.25  # between answers, unless the laptop is catching up
_OVERHEAD = 1.4  # headers, acknowledgements and repairs
_NARROW_MBIT_S = 2.0
_SIGHT_S = 0.5
_COMMAND_S = 4.0
_FAREWELL_S = 1.5  # after Ctrl-C, for the flight's last keyframe to cross
_AWAY = "No laptop is listening. The flight is stored here, and crosses when one is."


@dataclasses.dataclass(frozen=True)
class AirSettings:
    link_mbit_s: float = setting(2.5, "The most of the link to take.", (0.1, 1000.0))


class AirNode(CairnNode):
    def __init__(self) -> None:
        super().__init__("air")
        mbit_s = parameters.settings(self, AirSettings, "air").link_mbit_s
        self.bytes_s = mbit_s * 1e6 / 8 / _OVERHEAD
        coding = wire.THRIFTY_PHOTO if mbit_s < _NARROW_MBIT_S else wire.PHOTO
        self.sender, self.unreadable = Sender(parameters.out(self), coding), ""
        self.wish: dict | None = None  # until it is answered
        self.last_id, self.sent_bytes = 0, 0
        self.closed: tuple[int, int] | None = None
        self.due_s = {"news": 0.0, "sight": 0.0} | dict.fromkeys(RELAYED, 0.0)
        self.extras: dict[str, Any] = {}  # for the next news
        self.newest: dict[str, dict] = {topic: {} for topic in RELAYED}  # by subject
        self.unsent: dict[str, dict] = {topic: {} for topic in RELAYED}
        self.model: ModelView | None = None

        self.link = Link(self, "news", "wish", self.on_wish)
        for name in COMMANDS:
            command = partial(pass_on, self.create_client(Trigger, name), super().spin, _COMMAND_S)
            self.offer(name, command, self.link.node)
        self.inlets = [self.overhear(topic) for topic in reversed(RELAYED)]
        self.tracking = Asker(self, GetSight, "get_sight", self.on_sight)
        self.frames = self.create_publisher(msg.DepthFrame, "depth_frame", qos.KEYFRAMES)
        self.create_service(GetModelView, "get_model_view", self.get_model_view)
        self.create_subscription(msg.KeyframePoses, "keyframe_poses", self.on_poses, qos.LATEST)
        self.create_timer(1.0, self.connect)

    def overhear(self, topic: str) -> Inlet:
        def keep(message: Any) -> None:
            subject = RELAYED[topic].subject(message)
            self.newest[topic][subject] = self.unsent[topic][subject] = message

        inlet = Inlet(self, [self.resolve_topic_name(topic)], [RELAYED[topic].kind], 8, keep)
        inlet.gate.open = False
        return inlet

    def connect(self) -> None:
        for inlet in self.inlets:
            inlet.connect()

    def spin(self, timeout_s: float) -> None:
        super().spin(min(timeout_s, POLL_S))
        self.link.spin(0.0)
        if self.wish and time.monotonic() >= self.due_s["news"]:
            self.answer(self.wish)

    def on_wish(self, wish: dict) -> None:
        self.wish = wish
        if frame := wish.get("frame"):
            key, view, depth_m, sigma_m = wire.unpack_surface(frame)
            rgb = np.zeros((*depth_m.shape, 3), np.uint8)
            self.frames.publish(depth_frame_to_msg(DepthFrame(key, 0, view, depth_m, sigma_m, rgb)))
        if model := wish.get("model"):
            key, view, depth_m, sigma_m = wire.unpack_surface(model)
            self.model = ModelView(key, view, depth_m, sigma_m, np.zeros((*depth_m.shape, 3), np.float32))
        if wish["watching"] and self.is_due("sight", _SIGHT_S):
            self.tracking.ask()

    def answer(self, wish: dict) -> None:
        if wish["after"] != self.last_id:
            self.sender.forget()
            self.unsent = {topic: dict(messages) for topic, messages in self.newest.items()}
        try:
            news, self.unreadable = self.sender.answer(wish["held"], self.closed), ""
        except (InputError, sqlite3.Error) as error:
            news, self.unreadable = {}, f"The scan cannot be read for the laptop: {error}"
            self.sender.close()
        self.last_id = secrets.randbits(48)
        size = self.link.say(
            news | self.extras | {"id": self.last_id, "to": wish["id"], "topics": self.topics()}
        )
        hurried = "turn_to" in news or self.sender.behind > len(news.get("keyframes", ())) > 0
        self.due_s["news"] = time.monotonic() + max(size / self.bytes_s, 0.0 if hurried else _ROUND_S)
        self.wish, self.extras, self.sent_bytes = None, {}, self.sent_bytes + size

    def topics(self) -> list[tuple[str, bytes]]:
        for inlet in self.inlets:
            inlet.drain()
        due = [t for t, messages in self.unsent.items() if messages and self.is_due(t, RELAYED[t].period_s)]
        messages = [(topic, serialize_message(each)) for topic in due for each in self.unsent[topic].values()]
        self.unsent |= {topic: {} for topic in due}
        return messages

    def is_due(self, what: str, period_s: float) -> bool:
        if due := time.monotonic() >= self.due_s[what]:
            self.due_s[what] = time.monotonic() + period_s
        return due

    def on_poses(self, message: msg.KeyframePoses) -> None:
        self.closed = (message.newest.scan, len(message.segments)) if message.closed else None
        self.sender.level = False

    def on_sight(self, answer: GetSight.Response) -> None:
        if sight := sight_from_msg(answer):
            self.extras["sight"] = wire.pack_keyframe(sight.frame, wire.GLIMPSE) | {
                "camera": camera_note(sight.frame.camera),
                "pose": list(answer.keyframe_from_camera),
            }

    def get_model_view(self, request: GetModelView.Request, reply: GetModelView.Response) -> Any:
        """Tracking asks until it is ready."""
        key = key_from_msg(request.key)
        if self.model and self.model.key == key:
            reply.ready, reply.model, self.model = True, model_view_to_msg(self.model), None
        else:
            self.extras["wanted_view"] = key
        return reply

    def commit(self) -> None:
        end_s = time.monotonic() + _FAREWELL_S
        while self.sender.copying and not (self.sender.level or self.link.silent or time.monotonic() > end_s):
            self.spin(POLL_S)
        self.sender.close()
        self.link.close()

    def status(self) -> tuple[str, dict[str, Any]]:
        figures = {"level": self.sender.level, "megabytes_sent": round(self.sent_bytes / 1e6, 2)}
        return self.link.trouble or self.unreadable or (_AWAY if self.link.silent else ""), figures


def main() -> int:
    return run_end(AirNode)


if __name__ == "__main__":
    sys.exit(main())
