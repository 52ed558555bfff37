"""How long each service takes to answer, on a drone that has gone on with a stored scan."""

import importlib
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import rclpy
from cairn_msgs import srv
from cairn_msgs.msg import Key
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2
from std_srvs.srv import Trigger

from cairn_bringup.recordings.bag import Bag
from cairn_core.ros import qos
from cairn_core.scan import Scan
from common.launches import launched, until

_MESSAGES = 300  # enough for the calibration and a few frames


def waits_s(folder: Path, bag: Path) -> Iterator[tuple[str, float]]:
    with Scan(folder) as scan:
        number, middle = scan.note("scan"), scan.keyframe_count() // 2
    requests = {
        "get_keyframes": (srv.GetKeyframes, {"first": middle}),
        "get_sight": (srv.GetSight, {}),
        "get_model_view": (srv.GetModelView, {"key": Key(scan=number, keyframe=middle)}),
        "get_submaps": (srv.GetSubmaps, {}),
        "repeat_depth": (srv.RepeatDepth, {"scan": number, "first": 2 * middle - 1}),
    } | dict.fromkeys(("save", "pause", "resume", "new_scan"), (Trigger, {}))
    arguments = (
        f"out:={folder}",
        "resume:=true",
        "model:=none",
        "image:=/camera/image_raw",
        "imu:=/imu/data_raw",
    )
    rclpy.init(args=[])
    node, log, began_s, heard = rclpy.create_node("stopwatch"), folder / "launch.log", time.monotonic(), {}

    def wait(condition: Callable[[], object]) -> None:
        until(lambda: rclpy.spin_once(node, timeout_sec=0) or condition(), log)

    clients = {name: node.create_client(kind, f"/cairn/{name}") for name, (kind, _) in requests.items()}
    for kind, topic in ((PointCloud2, "cloud"), (Image, "coverage")):
        note = lambda _, topic=topic: heard.setdefault(topic, time.monotonic())  # noqa: E731
        node.create_subscription(kind, f"/cairn/{topic}", note, qos.LATEST, raw=True)
    with launched(["drone", *arguments], log):
        wait(lambda: len(heard) == 2 and all(client.service_is_ready() for client in clients.values()))
        yield "from launch to the stored map's `cloud` and `coverage`", max(heard.values()) - began_s
        _play_start(node, bag, wait)
        for name, (kind, fields) in requests.items():
            began_s, reply = time.monotonic(), clients[name].call_async(kind.Request(**fields))
            rclpy.spin_until_future_complete(node, reply, timeout_sec=60)
            if not reply.done() or not getattr(reply.result(), "success", True):
                raise RuntimeError(f"{name} answered {reply.result()}\n{log.read_text()}")
            yield f"`{name}`", time.monotonic() - began_s
    node.destroy_node()
    rclpy.shutdown()


def _play_start(node: Node, bag: Path, wait: Callable[[Callable[[], object]], None]) -> None:
    with Bag(bag) as opened:
        publishers = {}
        for name, msgtype in opened.counts:
            module, _, kind = msgtype.replace("/", ".").rpartition(".")
            publishers[name] = node.create_publisher(
                getattr(importlib.import_module(module), kind), name, qos.STATIC_TF
            )
        wait(lambda: all(publishers[name].get_subscription_count() for name in publishers if "_raw" in name))
        for topic, _, cdr in islice(opened.messages(list(opened.counts)), _MESSAGES):
            publishers[topic.name].publish(bytes(cdr))
            time.sleep(0.01)
    time.sleep(3)  # for the nodes to catch up with each other
