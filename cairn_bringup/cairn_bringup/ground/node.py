"""The ground node: stands in for tracking on the laptop, from the copy that it makes of the drone's scan."""

import dataclasses
import secrets
import shlex
import socket
import sys
import time
from functools import partial
from typing import Any

import numpy as np
from cairn_msgs import msg
from cairn_msgs.srv import GetKeyframes, GetModelView, GetSight
from rclpy.client import Client
from std_srvs.srv import Trigger

from cairn_bringup.link import wire
from cairn_bringup.link.receiver import Receiver
from cairn_bringup.link.ros import COMMANDS, POLL_S, RELAYED, SILENT_S, Link, pass_on, run_end
from cairn_core.errors import CairnError, InputError
from cairn_core.geometry import pose_from_row
from cairn_core.records import Key, Sight
from cairn_core.ros import convert, parameters, qos
from cairn_core.ros.catch_up import Asker, stored_keyframes
from cairn_core.ros.stage import StageNode
from cairn_core.scan_file import check_free
from cairn_core.scan_notes import noted_camera

_COMMAND_S = 5.0
_AGAIN_S = 10.0  # a wish with no answer by then is replaced, in case DDS itself has lost it
_NOTABLY_BEHIND = 10  # keyframes


@dataclasses.dataclass(frozen=True)
class GroundSettings:
    """It has none."""


class GroundNode(StageNode[GroundSettings]):
    def __init__(self) -> None:
        super().__init__("ground", GroundSettings, lambda: None)
        check_free(self.out, "out:=", overwrite=True)  # a scan that is there is gone on with, or left alone
        self.drone = parameters.text(self, "drone", "localhost", "The drone's address.")
        self.receiver = Receiver(self.out, run=secrets.randbits(31))
        self.wish_id, self.wished_s = 0, 0.0
        self.extras: dict[str, Any] = {}  # for the next wish
        self.sight, self.watched_s = GetSight.Response(), -SILENT_S
        self.frame: msg.DepthFrame | None = None  # the newest with any depth, until it is sent
        self.link = Link(self, "wish", "news", self.on_news, _address(self.drone))

    def start(self) -> None:
        self.keyframes = self.create_publisher(msg.Keyframe, "keyframe", qos.KEYFRAMES)
        self.poses = self.create_publisher(msg.KeyframePoses, "keyframe_poses", qos.LATEST)
        self.relays = {t: self.create_publisher(each.kind, t, each.terms) for t, each in RELAYED.items()}
        self.create_service(GetKeyframes, "get_keyframes", self.get_keyframes)
        self.create_service(GetSight, "get_sight", self.get_sight)
        for name in COMMANDS:
            self.offer(name, partial(self.command, self.link.node.create_client(Trigger, name)))
        self.fusion = Asker(self, GetModelView, "get_model_view", self.on_model_view)
        self.create_subscription(msg.DepthFrame, "depth_frame", self.on_depth_frame, qos.KEYFRAMES)
        self.wish(after=None)

    def spin(self, timeout_s: float) -> None:
        super().spin(min(timeout_s, POLL_S))
        self.link.spin(0.0)
        if time.monotonic() > self.wished_s + _AGAIN_S:
            self.wish(after=None)

    def wish(self, after: int | None) -> None:
        self.wish_id, watching = secrets.randbits(48), time.monotonic() < self.watched_s + SILENT_S
        wish = {"id": self.wish_id, "after": after, "held": self.receiver.held, "watching": watching}
        self.link.say(wish | self.extras)
        self.extras, self.wished_s = {}, time.monotonic()

    def on_news(self, news: dict) -> None:
        if news["to"] != self.wish_id:
            return
        self.copy(news)
        self.wish(after=news["id"])
        for topic, cdr in news["topics"]:
            self.relays[topic].publish(cdr)
        if packed := news.get("sight"):
            frame = wire.unpack_keyframe(packed, noted_camera(packed["camera"]))
            pose = pose_from_row(np.array(packed["pose"])) if packed["pose"] else None
            self.sight = convert.sight_to_msg(Sight(frame, pose))
        if key := news.get("wanted_view"):
            self.fusion.ask(key=convert.key_to_msg(Key(*key)))

    def copy(self, news: dict) -> None:
        poses, keyframes = self.receiver.take(news)
        if self.receiver.writer and not self.writer:
            self.join_scan(self.receiver.writer)
            self.get_logger().info(f"Copying the drone's scan to {self.receiver.writer.folder}.")
        if poses:
            self.poses.publish(convert.poses_to_msg(poses))
        for keyframe in keyframes:
            self.keyframes.publish(convert.keyframe_to_msg(keyframe))
        if self.receiver.turn(news):
            self.leave_scan()

    def command(self, client: Client) -> str:
        if self.link.silent:
            raise CairnError("The drone is out of reach. Try again when the link is back.")
        return pass_on(client, self.link.spin, _COMMAND_S)

    def get_keyframes(self, request: GetKeyframes.Request, _reply: GetKeyframes.Response) -> Any:
        return stored_keyframes(request, self.writer, self.receiver.poses.scan)

    def get_sight(self, _request: GetSight.Request, _reply: GetSight.Response) -> Any:
        self.watched_s = time.monotonic()
        return self.sight

    def on_depth_frame(self, message: msg.DepthFrame) -> None:
        if message.depth_m and not message.inferred:
            self.frame = message

    def on_model_view(self, answer: GetModelView.Response) -> None:
        """Tracking checks a join with the two. Depth frames are too large to send unasked."""
        if answer.ready:
            self.extras["model"] = wire.pack_surface(convert.model_view_from_msg(answer.model))
        if answer.ready and self.frame:
            self.extras["frame"] = wire.pack_surface(convert.depth_frame_from_msg(self.frame))
            self.frame = None

    def commit(self) -> None:
        self.link.close()
        writer = self.writer
        super().commit()
        if writer:
            finish = f"`cairn finish {shlex.quote(str(writer.folder))}` writes its map."
            whole = self.receiver.poses.closed
            lack = "The copy is whole." if whole else "The copy ends early: the drone holds the whole flight."
            self.get_logger().info(f"{lack} {finish}")

    def status(self) -> tuple[str, dict[str, Any]]:
        receiver = self.receiver
        figures = {
            "keyframes": len(receiver.poses),
            "behind": receiver.behind,
            "closed": receiver.poses.closed,
        }
        if self.link.silent:
            away = f"No word from the drone at {self.drone}. It stores its flight, and the map will catch up."
            if not self.writer:
                away = f"Waiting for the drone at {self.drone}. It needs split:=true, and this ROS_DOMAIN_ID."
            self.warn_once(self.link.trouble or away, "link")
            return self.link.trouble or away, figures
        self.warn_once("", "link")
        return "Catching up with the drone." if receiver.behind > _NOTABLY_BEHIND else "", figures


def _address(name: str) -> str:
    try:
        return socket.gethostbyname(name)
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"There is no machine called {name!r}. Give the drone's IPv4 address as drone:=."
        ) from error


def main() -> int:
    return run_end(GroundNode)


if __name__ == "__main__":
    sys.exit(main())
